# Traefik reads this file twice: for its static settings, and for its routes.
global:
  checkNewVersion: false
  sendAnonymousUsage: false
log:
  level: ERROR
entryPoints:
  clients:
    address: "{{.Listen}}"
serversTransport:
  maxIdleConnsPerHost: 10000
providers:
  providersThrottleDuration: 10ms
  file:
    filename: {{.Dir}}/traefik.yaml
    watch: false
{{- if .Collector}}
tracing:
  sampleRate: 1
  otlp:
    http:
      endpoint: {{.Collector}}/v1/traces
{{- end}}

http:
  routers:
    all:
      rule: PathPrefix(`/`)
      service: sync
  services:
    sync:
      loadBalancer:
        servers:
          - url: http://{{.Upstream}}
