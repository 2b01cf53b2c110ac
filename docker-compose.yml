# On its own:
#   docker compose up --detach
#   docker compose exec fitwell fitwell token
#
# With workers, which need to know the token:
#   export FITWELL_TOKEN=$(openssl rand -hex 32) FITWELL_NATS=nats://nats:4222 FITWELL_WORKERS=0
#   docker compose --profile workers up --detach --scale worker=3
x-common: &common
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    # Unlike the default driver, this one rotates its files.
    driver: local

services:
  fitwell:
    <<: *common
    build: .
    image: fitwell
    ports:
      # Without the address, Docker would publish the port to the whole network.
      - "127.0.0.1:${FITWELL_PORT:-8080}:8080"
    environment:
      # Left empty, a token is made at the first start and kept in the volume.
      FITWELL_TOKEN: ${FITWELL_TOKEN:-}
      # These two are passed on only if they are set.
      FITWELL_NATS:
      FITWELL_WORKERS:
    volumes:
      - data:/data

  # It publishes no port, and has no volume: the service fills the stream again after a restart.
  nats:
    <<: *common
    profiles: [workers]
    image: nats:2.11.8-alpine
    command: [--jetstream, --store_dir, /tmp]
    user: "10001:10001"

  # Each replica caches datasets in an anonymous volume of its own.
  worker:
    <<: *common
    profiles: [workers]
    # Its own image, so that compose builds it rather than pulls one named `fitwell`.
    build: .
    command: [worker]
    environment:
      FITWELL_SERVER: http://fitwell:8080
      FITWELL_NATS: nats://nats:4222
      FITWELL_TOKEN: ${FITWELL_TOKEN:-}
      FITWELL_WORKERS: ${WORKER_CPUS:-1}
    # Replicas share this machine, and each would otherwise count on all of its cores and memory.
    cpus: ${WORKER_CPUS:-1}
    mem_limit: ${WORKER_MEMORY:-2g}
    depends_on: [fitwell, nats]
    healthcheck:
      # The image's check asks a server.
      disable: true

volumes:
  data:
