#!/usr/bin/env bash
# Builds the Dockerfile with podman or docker, and prints the image's name. Arguments go to the engine's `build`.
#
#   IMAGE        the name without a tag; the default is db2stream
#   VARIANT      plain (the default), driver or simulator; the last two are added to the tag
#   WHEEL        IBM's wheel for `driver`; the default is to fetch it with pip
#   BINARIES     a folder with a built db2stream and db2-sim, so that nothing is compiled
#   BASE_IMAGE, BUILD_IMAGE   other images than the Dockerfile's
#   ENGINE       podman, the default where it is installed, or docker
set -euo pipefail
# shellcheck source=scripts/env.sh
source "$(dirname "$0")/../scripts/env.sh"

variant=${VARIANT:-plain}
image=${IMAGE:-db2stream}
[[ ${image##*/} != *[:@]* ]] || die "give IMAGE without a tag, which is the version; ARGS='--tag NAME:TAG' adds another"
case $variant in
plain) name=$image:$version ;;
driver | simulator) name=$image:$version-$variant ;;
*) die "VARIANT is plain, driver or simulator, not '$variant'" ;;
esac
[[ -z ${WHEEL:-} || $variant == driver ]] || die "WHEEL needs VARIANT=driver"

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
options=(--target "$variant" --tag "$name" --label "org.opencontainers.image.version=$version")
for argument in BASE_IMAGE BUILD_IMAGE; do
    [[ -z ${!argument:-} ]] || options+=(--build-arg "$argument=${!argument}")
done

# Each context is a copy, so that the engine is sent nothing else of the folder.
if [[ -n ${BINARIES:-} ]]; then
    install -D --target-directory "$scratch/binaries/programs" -- "$BINARIES/db2stream" "$BINARIES/db2-sim" ||
        die "BINARIES must hold db2stream and db2-sim, as target/release does after \`make build\`"
    options+=(--build-context "programs=$scratch/binaries")
fi
# Fetched out here, so that no login of a package index reaches the build.
if [[ $variant == driver ]]; then
    [[ -n ${WHEEL:-} ]] || "$repository/scripts/setup.sh" wheel
    install -D --mode 644 -- "${WHEEL:-$DRIVER_WHEEL}" "$scratch/wheel/ibm_db.whl"
    options+=(--build-context "wheel=$scratch/wheel")
fi

if [[ -z ${ENGINE:-} ]]; then
    "$repository/scripts/setup.sh" engine
    if command -v podman >/dev/null; then ENGINE=podman; else ENGINE=docker; fi
fi
"$ENGINE" build "${options[@]}" "$@" "$repository" >&2 ||
    die "the build failed. If a short name did not resolve, give BUILD_IMAGE and BASE_IMAGE with their registry;
see \"The image\" in docs/guides/deployment.md"
echo "$name"
