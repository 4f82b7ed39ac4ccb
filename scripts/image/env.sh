# shellcheck shell=bash
# Where scripts/image/setup.sh puts things.

export BASE_ARCHIVE=$DB2STREAM_DEV_CACHE/debian-bookworm.tar
export ACTIONLINT=$DB2STREAM_DEV_CACHE/actionlint/bin/actionlint
