version: "2"

linters:
  default: standard
  enable:
    - copyloopvar
    - depguard
    - errorlint
    - intrange
    - misspell
    - modernize
    - nolintlint
    - revive
    - sloglint
    - unconvert
    - usestdlibvars
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
    sloglint:
      static-msg: true
      key-naming-case: snake
      no-global: all
    # Imports point down the table in docs/architecture.md, never up. Each rule
    # lists all that its packages may import.
    depguard:
      rules:
        admission:
          list-mode: strict
          files: ["**/admission/*.go", "!$test"]
          allow: [$gostd]
          deny:
            - { pkg: net/http, desc: admission knows no HTTP }
        shapecache:
          list-mode: strict
          files: ["**/shapecache/*.go", "!$test"]
          allow: [$gostd, github.com/gatekeeper/gatekeeper/admission]
          deny:
            - { pkg: net/http, desc: shapecache knows no HTTP }
        protocol:
          list-mode: strict
          files: ["**/protocol/*.go", "!$test"]
          allow: [$gostd]
        middleware:
          list-mode: strict
          files: ["**/middleware/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/go-chi/chi/v5
            - go.opentelemetry.io/otel/attribute
            - go.opentelemetry.io/otel/codes
            - go.opentelemetry.io/otel/trace
            - golang.org/x/net/http/httpguts
            - github.com/gatekeeper/gatekeeper/admission
            - github.com/gatekeeper/gatekeeper/protocol
            - github.com/gatekeeper/gatekeeper/shapecache
            - github.com/gatekeeper/gatekeeper/internal/reply
            - github.com/gatekeeper/gatekeeper/internal/pause
            - github.com/gatekeeper/gatekeeper/internal/trust
            - github.com/gatekeeper/gatekeeper/middleware/internal
        parts-of-the-middleware:
          list-mode: lax
          files: ["**/middleware/internal/*/*.go", "!$test"]
          deny:
            - { pkg: github.com/gatekeeper/gatekeeper/middleware, desc: the parts know nothing of each other }
        beside-the-gate:
          list-mode: lax
          files: ["**/collapse/*.go", "**/quarantine/*.go", "!$test"]
          deny:
            - { pkg: github.com/gatekeeper/gatekeeper/telemetry, desc: imports point down }
        below-the-proxy:
          list-mode: lax
          files: ["**/collapse/*.go", "**/quarantine/*.go", "**/telemetry/*.go", "!$test"]
          allow: &plumbing
            - github.com/gatekeeper/gatekeeper/internal/reply
            - github.com/gatekeeper/gatekeeper/internal/stall
            - github.com/gatekeeper/gatekeeper/internal/trust
          deny:
            - { pkg: github.com/gatekeeper/gatekeeper/proxy, desc: imports point down }
            - { pkg: github.com/gatekeeper/gatekeeper/internal, desc: imports point down }
        below-the-service:
          list-mode: lax
          files: ["**/internal/**/*.go", "!**/internal/testkit/**", "!$test"]
          deny:
            - { pkg: github.com/gatekeeper/gatekeeper/internal/service, desc: imports point down }
        proxy:
          list-mode: lax
          files: ["**/proxy/*.go", "!$test"]
          allow: *plumbing
          deny:
            - { pkg: github.com/gatekeeper/gatekeeper/internal, desc: imports point down }
            - { pkg: github.com/gatekeeper/gatekeeper/protocol, desc: the proxy knows nothing of shapes }
            - { pkg: github.com/gatekeeper/gatekeeper/shapecache, desc: the proxy knows nothing of shapes }
  exclusions:
    presets: [std-error-handling]

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
