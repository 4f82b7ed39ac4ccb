# Stands in for the official Rust image, with this machine's toolchain and the authorities that it trusts.
ARG BASE_IMAGE=localhost/debian:bookworm
FROM ${BASE_IMAGE}
# hadolint global ignore=DL3022
COPY --from=rust bin /opt/rust/bin
COPY --from=rust lib /opt/rust/lib
COPY --from=certificates ca-certificates.crt /opt/rust/
ENV PATH=/opt/rust/bin:$PATH CARGO_HTTP_CAINFO=/opt/rust/ca-certificates.crt
