#!/bin/sh
# A RUSTC_WORKSPACE_WRAPPER that links the programs in tools/ with thin LTO.
# Cargo cannot set `lto` for one package, and a second profile would compile every dependency again.
case ${CARGO_BIN_NAME-} in
db2-sim | harness) exec "$@" -C lto=thin ;;
*) exec "$@" ;;
esac
