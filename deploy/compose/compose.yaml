# roclake on one machine: Prefect with PostgreSQL, a Dask cluster and an S3 store.
#   cp .env.example .env    # then fill it in
#   docker compose up --build --detach
# Copy captures to s3://captures at http://127.0.0.1:8333. Prefect is at http://127.0.0.1:4200.
name: roclake

x-roclake: &roclake
  image: roclake:0.1.0
  pull_policy: never
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-s3: &s3
  AWS_ACCESS_KEY_ID: ${S3_ACCESS_KEY:?Set it in .env}
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?Set it in .env}
  AWS_ENDPOINT_URL: http://s3:8333
  AWS_DEFAULT_REGION: us-east-1
  AWS_EC2_METADATA_DISABLED: "true"

services:
  serve:
    <<: *roclake
    build: {context: ../.., dockerfile: deploy/Dockerfile}
    command: [roclake, serve, --cron, "0 6 * * *"]
    environment:
      <<: *s3
      ROCLAKE_CONFIG: /etc/roclake/settings.toml
      ROCLAKE_REPORT__WEBHOOK_URL: ${WEBHOOK_URL:-}
      PREFECT_API_URL: http://prefect:4200/api
      PREFECT_API_AUTH_STRING: admin:${PREFECT_PASSWORD:?Set it in .env}
    volumes:
      - ./settings.toml:/etc/roclake/settings.toml:ro
      - dashboard:/data
    depends_on:
      prefect: {condition: service_healthy}
      buckets: {condition: service_completed_successfully}
      worker: {condition: service_started}

  scheduler:
    <<: *roclake
    command: [dask, scheduler, --port, "8786", --no-dashboard]

  worker:
    <<: *roclake
    # Keep --memory-limit equal to the container's. Dask's default divides that by the host's cores.
    command:
      [dask, worker, "tcp://scheduler:8786", --nthreads, "1", --memory-limit, 4GiB, --no-dashboard]
    environment:
      <<: *s3
      # Pausing a worker frees none of a capture's memory.
      DASK_DISTRIBUTED__WORKER__MEMORY__PAUSE: "False"
    deploy:
      replicas: 2
      resources: {limits: {memory: 4G}}
    depends_on: [scheduler]

  prefect:
    <<: *roclake
    command: [prefect, server, start, --host, 0.0.0.0]
    environment:
      PREFECT_SERVER_API_AUTH_STRING: admin:${PREFECT_PASSWORD:?Set it in .env}
      PREFECT_SERVER_UI_API_URL: /api
      PREFECT_SERVER_DATABASE_DRIVER: postgresql+asyncpg
      PREFECT_SERVER_DATABASE_HOST: postgres
      PREFECT_SERVER_DATABASE_NAME: prefect
      PREFECT_SERVER_DATABASE_USER: prefect
      PREFECT_SERVER_DATABASE_PASSWORD: ${POSTGRES_PASSWORD:?Set it in .env}
    ports: ["127.0.0.1:4200:4200"]
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import urllib.request as r; r.urlopen('http://127.0.0.1:4200/api/health')
      interval: 10s
      start_period: 5m
    depends_on:
      postgres: {condition: service_healthy}

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: prefect
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set it in .env}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, prefect]
      interval: 5s
      start_period: 1m

  s3:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    # Only the S3 port has authentication, so the others bind to loopback.
    command:
      - server
      - -dir=/data
      - -ip=127.0.0.1
      - -ip.bind=127.0.0.1
      - -master.telemetry=false
      - -master.volumeSizeLimitMB=1024
      - -volume.max=0
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -s3.port.iceberg=0
    environment: *s3
    ports: ["127.0.0.1:8333:8333"]
    volumes: ["s3:/data"]

  buckets:
    <<: *roclake
    restart: on-failure # until the store is up
    command:
      - python
      - -c
      - |
        import s3fs
        for bucket in ("captures", "lake", "archive"):
            s3fs.S3FileSystem().makedirs(bucket, exist_ok=True)
    environment: *s3
    depends_on: [s3]

volumes:
  dashboard:
  postgres:
  s3:
