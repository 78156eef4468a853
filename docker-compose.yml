# `make up` writes the .env that this file needs, and starts it. See docs/containers.md.
name: breakeven

x-database-url: &database-url
  BREAKEVEN_DATABASE_URL: postgresql://breakeven:${POSTGRES_PASSWORD:?run make up, which writes .env}@database/breakeven

x-breakeven: &breakeven
  build: .
  restart: unless-stopped
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  # The API takes up to 20 s to finish its open requests.
  stop_grace_period: 30s
  depends_on:
    database:
      condition: service_healthy

services:
  api:
    <<: *breakeven
    command: [serve, --no-jobs, --workers, "${API_WORKERS:-1}"]
    environment:
      <<: *database-url
      BREAKEVEN_API_KEY: ${BREAKEVEN_API_KEY:?run make up, which writes .env}
    ports: ["${API_ADDRESS:-127.0.0.1:8000}:8000"]
    mem_limit: ${API_MEMORY:-2g}

  worker:
    <<: *breakeven
    command: [worker]
    environment: *database-url
    # The image's check asks the API. The worker has no port, and is restarted if it exits.
    healthcheck:
      disable: true
    mem_limit: ${WORKER_MEMORY:-4g}

  database:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: breakeven
      POSTGRES_DB: breakeven
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run make up, which writes .env}
    volumes: ["database:/var/lib/postgresql/data"]
    # Over TCP: while it first sets itself up, PostgreSQL answers on its socket file and then restarts.
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, breakeven]
      interval: 2s
      timeout: 5s
      retries: 30
    mem_limit: ${DATABASE_MEMORY:-1g}

volumes:
  database:
