#!/usr/bin/env bash
# Runs gateway.ts as each kind of host would. Start it in a project that has Tollbell installed.
set -euo pipefail
hosts=$(dirname "$(realpath "$0")")/hosts
step() { printf '\n== %s\n' "$*"; }
fails_with() { ! "${@:2}" >failure.txt 2>&1 && grep -E '^(\S+ \[)?\w*Error\]?: ' failure.txt | grep -F -- "$1"; }

npm install --no-save --ignore-scripts esbuild@0.28 jest@29 typescript5@npm:typescript@5 @types/node@20
cp "$hosts"/gateway.ts host.ts

step "Bundles, beside nothing but SQLite's driver"
bundles=$(mktemp -d)
trap 'rm -rf "$bundles"' EXIT
banner='import { createRequire as makeRequire } from "node:module"; const require = makeRequire(import.meta.url);'
bundle() { npx --no -- esbuild host.ts --bundle --platform=node --external:better-sqlite3 --log-level=warning "$@"; }
bundle --format=cjs --minify --outfile="$bundles/host.cjs"
bundle --format=esm --banner:js="$banner" --outfile="$bundles/host.mjs"
bundle --format=esm --outfile="$bundles/bare.mjs"
(
  modules=$PWD/node_modules
  cd "$bundles"
  fails_with "--banner:js='$banner'" node bare.mjs
  fails_with 'npm install better-sqlite3' node host.cjs
  mkdir node_modules && cp -RL "$modules"/{better-sqlite3,bindings,file-uri-to-path} node_modules
  node host.cjs
  node host.mjs
)

step "CommonJS TypeScript"
mkdir -p commonjs && echo '{}' >commonjs/package.json && cp host.ts commonjs
for module in commonjs nodenext; do
  node node_modules/typescript5/bin/tsc --strict --module $module --target es2022 --esModuleInterop --types node commonjs/host.ts
  grep -q 'require("tollbell/plain")' commonjs/host.js
  node commonjs/host.js
done

step "Jest 29"
cp "$hosts"/jest.cjs commonjs/host.test.js
npx --no -- jest --rootDir commonjs --config '{}' --runInBand

step "The manual"
test -f node_modules/tollbell/docs/embedding.md

for major in ${NODES-22 24}; do
  step "Node $major"
  npm install --prefix "node$major" "node@$major"
  binary=$(find "$PWD/node$major" -path '*/include/node/node.h' | sed 's#/include/node/node.h##' | head -n 1)
  fails_with 'npm rebuild better-sqlite3' "$binary/bin/node" commonjs/host.js
  PATH=$binary/bin:$PATH npm_config_nodedir=$binary npm rebuild better-sqlite3
  "$binary/bin/node" commonjs/host.js
  "$binary/bin/node" node_modules/.bin/tollbell demo | tail -n 3
done
