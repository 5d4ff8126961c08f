notifications:
  enabled: true
  allowed_networks: [127.0.0.0/8]
  targets:
    - name: billing
      url: http://127.0.0.1:8471/hook
      allow_http: true
      signing_secret: s3cret-for-the-demo
      events: [rate_limit_exceeded, budget.*]
      thresholds: [80]
