#!/usr/bin/env bash
# Uses the last commit as a newcomer would, outside the checkout: as a clone, as a tarball and as a git URL,
# and then in each kind of host: see test/package/hosts.sh.
# It takes several minutes, because each install compiles SQLite. KEEP=1 leaves its directory in place.
set -euo pipefail

checkout=$(git -C "$(dirname "$0")" rev-parse --show-toplevel)
work=$(mktemp -d)
clone=$work/clone
trap 'jobs -p | xargs -r kill; [ -n "${KEEP:-}" ] || rm -rf "$work"' EXIT
export npm_config_audit=false npm_config_fund=false
# Optimising SQLite would take most of the time, and proves nothing here.
export CFLAGS=-O0 CXXFLAGS=-O0

step() { printf '\n== %s\n' "$*"; }

expect_demo() {
  timeout 60 "$@" | tee demo.txt | tail -n 7
  grep -q 'acme .* 0 refused' demo.txt
}

# Starts a command in the background, and sets `server` and `origin` once it listens.
listening() {
  : >server.log
  "$@" >>server.log 2>&1 &
  server=$!
  until origin=$(grep -o 'http://127.0.0.1:[0-9]*' server.log); do
    kill -0 $server || { cat server.log && return 1; }
    sleep 0.2
  done
}

expect_serve() {
  listening node_modules/.bin/tollbell serve --port 0
  for path in / /console/console.js; do curl -fsS -o /dev/null "$origin$path"; done
  npx --no tollbell deliveries --url "$origin"
  kill $server
  wait $server
}

# Makes a project that depends on the given packages, and runs the commands there.
host() {
  mkdir "$work/$1" && cd "$work/$1"
  echo '{ "private": true, "type": "module" }' >package.json
  npm install "${@:2}" typescript@7 @types/node@20
  expect_demo npx --no tollbell demo
  expect_serve
}

compile() { npx --no -- tsc --strict --module nodenext --target es2023 --types node --rewriteRelativeImportExtensions "$@"; }

step "A fresh clone, in $work"
git clone -q "$checkout" "$clone" && cd "$clone"
npm ci
expect_demo npm start
npx tsx examples/prepaid/main.ts --seconds 5
npm pack --silent --pack-destination "$work"

step "The git URL, beside Effect 4"
host effect4 "git+file://$clone" effect@4
cp "$clone"/test/package/hosts/plain.ts .
compile --skipLibCheck plain.ts
node plain.js

step "The tarball, in an Effect 3 gateway"
host effect3 "$work"/tollbell-*.tgz effect@3
cp "$clone"/test/package/hosts/entries.ts "$clone"/examples/gateway/*.ts .
compile --skipLibCheck entries.ts main.ts
node entries.js
echo 'notifications: { enabled: true }' >tollbell.yaml
listening env PORT=0 ADMIN_TOKEN=admin node main.js
curl -fsS -w '\n' -X POST -H 'Authorization: Bearer sk-acme' "$origin/v1/completions"

kill $server
wait $server || true

step "The tarball alone"
mkdir "$work/alone" && cd "$work/alone"
echo '{ "private": true }' >package.json
# The driver that was compiled above saves compiling it again.
npm install --ignore-scripts "$work"/tollbell-*.tgz
echo "$(du -sm node_modules | cut -f1) MB in $(npm ls --all --parseable | tail -n +2 | wc -l) packages, before SQLite is built"
cp -R "$work"/effect3/node_modules/better-sqlite3/build node_modules/better-sqlite3
"$clone"/test/package/hosts.sh

step "Every way works."
