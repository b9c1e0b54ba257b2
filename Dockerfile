FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH \
    go build -trimpath -ldflags "-s -w -X main.release=$VERSION" -o /out/gatekeeper ./cmd/gatekeeper \
    && mkdir /out/state

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/gatekeeper /usr/local/bin/
# A volume mounted here takes this owner, so sqlite:gatekeeper.db can be written.
COPY --from=build --chown=65532:65532 /out/state /var/lib/gatekeeper
WORKDIR /var/lib/gatekeeper
USER 65532:65532

# The admin address stays on loopback until it is given a token.
ENV GATEKEEPER_LISTEN_ADDR=:8080 GATEKEEPER_LOG_FORMAT=json
EXPOSE 8080 8081
HEALTHCHECK --interval=10s --timeout=5s CMD ["/usr/local/bin/gatekeeper", "status"]
ENTRYPOINT ["/usr/local/bin/gatekeeper"]
