# The image holds no IBM driver: `db2stream driver install` or a volume brings it at run time.
# See docs/guides/deployment.md.

FROM rust:1.95-slim-bookworm AS build
WORKDIR /source
COPY . .
RUN scripts/setup.sh build \
    && cargo build --locked --release --package db2stream \
    && packaging/container/stage.sh target/release/db2stream /staged

FROM debian:bookworm-slim
COPY packaging/container/install-libraries.sh /tmp/
RUN /tmp/install-libraries.sh && rm -rf /tmp/install-libraries.sh /var/lib/apt/lists/*
COPY --from=build /staged/ /
ENV XDG_DATA_HOME=/var/lib/db2stream
USER 10001:10001
ENTRYPOINT ["db2stream"]
CMD ["--help"]
