# `make image` builds this; see docs/guides/deployment.md. The targets are plain, driver and simulator.

ARG BUILD_IMAGE=rust:1.95-slim-bookworm
ARG BASE_IMAGE=debian:bookworm-slim

# A build context named `programs` takes the place of this stage, so that nothing is compiled.
FROM ${BUILD_IMAGE} AS programs
WORKDIR /source
COPY . .
RUN scripts/setup.sh build \
    && RUSTC_WORKSPACE_WRAPPER=/source/scripts/thin-lto-for-tools.sh \
        scripts/with-tools.sh cargo build --locked --release --package db2stream --package db2-sim \
    && install -D --target-directory /programs target/release/db2stream target/release/db2-sim \
    && rm -rf target

FROM ${BASE_IMAGE} AS libraries
COPY packaging/container/install-libraries.sh /tmp/
RUN /tmp/install-libraries.sh && rm -rf /tmp/install-libraries.sh /var/lib/apt/lists/* /var/cache/apt/*

FROM libraries AS staged
WORKDIR /source
COPY LICENSE ./
COPY packaging/container/stage.sh packaging/container/
COPY --from=programs /programs/db2stream ./
RUN packaging/container/stage.sh db2stream /staged

# The Db2 simulator with a small shop, for the demos.
FROM libraries AS simulator
COPY --from=programs /programs/db2-sim /usr/local/bin/
COPY --chmod=644 LICENSE packaging/demo/setup.sql packaging/demo/trade.sql /usr/local/share/
USER 10001:10001
# It has nothing to save, and as the first process it would ignore SIGTERM.
STOPSIGNAL SIGKILL
ENTRYPOINT ["db2-sim", "--setup=/usr/local/share/setup.sql", "--repeat=/usr/local/share/trade.sql"]

# No IBM driver: `db2stream driver install` or a volume brings it at run time.
FROM libraries AS plain
COPY --from=staged /staged/ /
ENV XDG_DATA_HOME=/var/lib/db2stream
USER 10001:10001
ENTRYPOINT ["db2stream"]
CMD ["--help"]

FROM plain AS unpacked
# hadolint ignore=DL3022
COPY --from=wheel --chown=10001:10001 ibm_db.whl /tmp/
RUN db2stream driver install --from /tmp/ibm_db.whl

# With IBM's driver, which comes under IBM's licence: for your own registry.
FROM plain AS driver
COPY --from=unpacked --chown=0:0 /var/lib/db2stream/db2stream /var/lib/db2stream/db2stream

FROM plain
