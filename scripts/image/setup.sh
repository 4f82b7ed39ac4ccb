# shellcheck shell=bash
# What builds and runs the image. Sourced by scripts/setup.sh.

setup_podman() { packages podman runc; }

setup_engine() { have podman || have docker || setup_podman; }

# What debian:bookworm-slim holds, without an image registry. DEBIAN_MIRROR replaces debootstrap's default.
setup_base_image() {
    [[ -f $BASE_ARCHIVE ]] && return
    packages debootstrap debian-archive-keyring
    local root=$BASE_ARCHIVE.root
    say "making a Debian base image with debootstrap"
    as_root rm -rf --one-file-system "$root"
    as_root debootstrap --variant=minbase bookworm "$root" ${DEBIAN_MIRROR:+"$DEBIAN_MIRROR"} >/dev/null
    printf 'path-exclude /usr/share/%s/*\n' doc info locale man | as_root tee "$root/etc/dpkg/dpkg.cfg.d/slim" >/dev/null
    echo 'path-include /usr/share/doc/*/copyright' | as_root tee --append "$root/etc/dpkg/dpkg.cfg.d/slim" >/dev/null
    as_root find "$root"/usr/share/{doc,info,locale,man} "$root"/var/{cache/apt,lib/apt/lists} \
        ! -type d ! -name copyright -delete
    as_root tar --create --directory "$root" --exclude './dev/*' . >"$BASE_ARCHIVE.partial"
    as_root rm -rf --one-file-system "$root"
    mv "$BASE_ARCHIVE.partial" "$BASE_ARCHIVE"
}

setup_actionlint() { from_conda_forge "${ACTIONLINT%/bin/*}" actionlint; }
