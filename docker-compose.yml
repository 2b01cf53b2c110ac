# docker compose up --detach
# docker compose exec fitwell fitwell token
services:
  fitwell:
    build: .
    image: fitwell
    restart: unless-stopped
    ports:
      # Without the address, Docker would publish the port to the whole network.
      - "127.0.0.1:${FITWELL_PORT:-8080}:8080"
    environment:
      # Left empty, a token is made at the first start and kept in the volume.
      FITWELL_TOKEN: ${FITWELL_TOKEN:-}
    volumes:
      - data:/data
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    logging:
      # Unlike the default driver, this one rotates its files.
      driver: local

volumes:
  data:
