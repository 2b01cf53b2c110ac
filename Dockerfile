ARG BUILD_IMAGE=rust:1.95-slim-bookworm
ARG RUNTIME_IMAGE=debian:bookworm-slim

FROM ${BUILD_IMAGE} AS build
WORKDIR /build

# The dependencies are built first, around empty crates, so that their layer is reused until a
# manifest changes.
COPY Cargo.toml Cargo.lock ./
COPY crates/dataset/Cargo.toml crates/dataset/
COPY crates/engine/Cargo.toml crates/engine/
RUN for crate in . crates/dataset crates/engine; do mkdir "$crate/src" && touch "$crate/src/lib.rs"; done \
    && cargo build --release --locked --package fitwell \
    && cargo clean --release --package fitwell --package fitwell-dataset --package fitwell-engine

COPY crates crates
COPY migrations migrations
COPY src src
RUN cargo build --release --locked --bin fitwell && strip target/release/fitwell

FROM ${RUNTIME_IMAGE}
# A named volume takes its owner from this directory, so it must exist before VOLUME.
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /data --shell /usr/sbin/nologin fitwell \
    && install --directory --owner fitwell --group fitwell --mode 0700 /data
# For a worker whose service or NATS speaks TLS.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /build/target/release/fitwell /usr/local/bin/
USER 10001:10001
# This address is not loopback, so the service requires a token, and makes one if it is given none.
ENV FITWELL_BIND=0.0.0.0:8080 FITWELL_DATA_DIR=/data
VOLUME /data
EXPOSE 8080
HEALTHCHECK --interval=15s --timeout=5s --start-period=30s CMD ["fitwell", "health"]
ENTRYPOINT ["fitwell"]
CMD ["serve"]
