# Try it without publishing: goreleaser release --snapshot --clean
version: 2

project_name: gatekeeper

builds:
  - main: ./cmd/gatekeeper
    env: [CGO_ENABLED=0]
    goos: [linux, darwin]
    goarch: [amd64, arm64]
    flags: [-trimpath]
    ldflags: ["-s -w -X main.release=v{{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"

archives:
  - formats: [tar.gz]
    files:
      - LICENSE
      - README.md
      - CHANGELOG.md
      - docs
      # By pattern, so that a local deploy/compose/.env is never shipped.
      - deploy/**/*.{json,yaml,yml}
      - deploy/systemd

checksum:
  name_template: checksums.txt

release:
  github: { owner: gatekeeper, name: gatekeeper }

# CHANGELOG.md is the release's notes.
changelog:
  disable: true
