# PostgreSQL, Electric, and gatekeeper in front of it. See docs/deployment.md.
name: gatekeeper

services:
  gatekeeper:
    build: ../..
    environment:
      GATEKEEPER_UPSTREAM_URL: http://electric:3000
      GATEKEEPER_ADMIN_ADDR: ":8081"
      GATEKEEPER_ADMIN_TOKEN: ${GATEKEEPER_ADMIN_TOKEN:?choose a token for the dashboard}
      GATEKEEPER_STATE_URL: sqlite:/var/lib/gatekeeper/gatekeeper.db
      GATEKEEPER_WARM: auto
      GATEKEEPER_WARM_SECRET: ${ELECTRIC_SECRET:?choose a secret for Electric}
      # No load balancer has to notice that it is leaving.
      GATEKEEPER_SHUTDOWN_DELAY: 0s
    ports:
      - 127.0.0.1:8080:8080
      - 127.0.0.1:8081:8081
    volumes:
      - gatekeeper:/var/lib/gatekeeper
    ulimits:
      nofile: 262144
    read_only: true
    cap_drop: [ALL]
    stop_grace_period: 40s
    restart: unless-stopped
    # It does not wait for Electric to be healthy: it holds the clients until then.
    depends_on: [electric]

  # No port is published, so that no client can go around the gate.
  electric:
    image: electricsql/electric:1.7.12
    environment:
      DATABASE_URL: postgresql://postgres:${POSTGRES_PASSWORD:?choose a password for PostgreSQL}@postgres:5432/app?sslmode=disable
      ELECTRIC_SECRET: ${ELECTRIC_SECRET:?choose a secret for Electric}
      ELECTRIC_STORAGE_DIR: /var/lib/electric
    volumes:
      - electric:/var/lib/electric
    restart: unless-stopped
    depends_on:
      postgres:
        condition: service_healthy

  postgres:
    image: postgres:17
    command: [postgres, -c, wal_level=logical]
    environment:
      POSTGRES_DB: app
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password for PostgreSQL}
    ports:
      - 127.0.0.1:54321:5432
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # By TCP, because the server that sets up a new volume answers on its socket only.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=postgres, --dbname=app]
      interval: 2s
      retries: 30
    restart: unless-stopped

volumes:
  gatekeeper:
  electric:
  postgres:
