#!/usr/bin/env bash
# Builds the three images on a base from debootstrap, and has the harness run the chart's pods from them.
# No image registry is asked. `make check-image` runs this.
#
#   check-image.sh FOLDER [--compile]
#
# FOLDER holds db2stream, db2-sim and harness. With --compile, the Dockerfile compiles the first two itself.
set -euo pipefail
# shellcheck source=scripts/env.sh
source "$(dirname "$0")/../scripts/env.sh"

usage='usage: check-image.sh FOLDER [--compile]'
programs=$(realpath --canonicalize-existing -- "${1:?$usage}")
[[ $# -le 2 && ${2:---compile} == --compile ]] || die "$usage"
((EUID == 0)) || die "run this as root, which the containers' users and memory limits need"
"$repository/scripts/setup.sh" podman base_image kubernetes wheel

# A store of its own leaves the user's images and containers alone.
export CONTAINERS_CONF=$repository/scripts/image/containers.conf CONTAINERS_STORAGE_CONF=$DB2STREAM_DEV_CACHE/storage.conf
exec 8>"$DB2STREAM_DEV_CACHE/containers.lock"
flock --nonblock 8 || die "another run uses the store in $DB2STREAM_DEV_CACHE/containers; wait for its end"
cat >"$CONTAINERS_STORAGE_CONF" <<END
[storage]
driver = "overlay"
graphroot = "$DB2STREAM_DEV_CACHE/containers"
runroot = "/run/db2stream-containers"
END
scratch=$(mktemp -d)
trap 'podman rm --all --force --time=0 >/dev/null; podman image prune --force >/dev/null; rm -rf "$scratch"' EXIT

unset BINARIES WHEEL
export ENGINE=podman IMAGE=localhost/db2stream BASE_IMAGE=localhost/debian:bookworm BUILD_IMAGE=localhost/rust:bookworm
build=(--pull=never --isolation=chroot --network=host)
podman image exists "$BASE_IMAGE" ||
    podman import --quiet --change ENV=PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin "$BASE_ARCHIVE" "$BASE_IMAGE" >&2

if (($# == 2)); then
    podman build "${build[@]}" --tag "$BUILD_IMAGE" --build-arg "BASE_IMAGE=$BASE_IMAGE" \
        --build-context "rust=$(realpath "$(rustc --print sysroot)")" --build-context certificates=/etc/ssl/certs \
        --file "$repository/scripts/image/Dockerfile" "$repository/scripts/image" >&2
else
    export BINARIES=$programs
fi
for variant in simulator driver plain; do
    name=$(VARIANT=$variant "$repository/packaging/image.sh" "${build[@]}")
done
chart=$("$repository/packaging/chart.sh" "$scratch")
"$repository/scripts/with-kafka.sh" "$programs/harness" check-image --chart "$chart" "$name" 8>&-
