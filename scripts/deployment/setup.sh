# shellcheck shell=bash
# The tools that check the chart, the container files and the package. Sourced by scripts/setup.sh.

# from_conda_forge PREFIX PACKAGE...
from_conda_forge() {
    local prefix=$1 client
    shift
    [[ -f $prefix/complete ]] && return
    client=$(conda_client) || die "these come from conda-forge, and there is no micromamba, mamba or conda here: $*
Install one of the three (Miniforge has two of them), and try again. Or link the programs that you
have into $prefix/bin, and create the file $prefix/complete."
    say "installing $* from conda-forge"
    rm -rf "$prefix"
    "$client" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@"
    touch "$prefix/complete"
}

# Unpacked and not installed, because the package would start a Prometheus server.
promtool_from_apt() {
    local folder=$PROMTOOL.partial package=prometheus
    say "unpacking promtool"
    rm -rf "$folder"
    mkdir "$folder"
    as_root apt-get -o DPkg::Lock::Timeout=300 -qq update
    if apt-get --print-uris download promtool &>/dev/null; then package=promtool; fi
    (cd "$folder" && apt-get -qq -o APT::Sandbox::User="$(id -un)" download "$package")
    dpkg-deb --extract "$folder"/*.deb "$folder"
    mv "$folder/usr/bin/promtool" "$PROMTOOL"
    rm -rf "$folder"
}

setup_kubernetes() {
    from_conda_forge "${KUBERNETES_TOOLS%/bin}" kubernetes-helm=4 kubernetes-server=1.34 kubernetes-client=1.34 etcd=3.4
}

setup_deployment() {
    packages curl openssl systemd
    setup_kubernetes
    setup_wheel
    if [[ ! -x $PROMTOOL ]]; then
        have apt-get || die "link Prometheus's promtool to $PROMTOOL, and try again"
        promtool_from_apt
    fi
    # A test has apt work out the image's packages, for which it needs its lists.
    if have apt-get && ! apt-get --print-uris download krb5-user &>/dev/null; then
        as_root apt-get -o DPkg::Lock::Timeout=300 -qq update
    fi
}

setup_wheel() {
    [[ -f $DRIVER_WHEEL ]] && return
    python_environment
    say "fetching IBM's wheel"
    "$TEST_PYTHON" -m pip download --quiet --disable-pip-version-check --no-deps --only-binary=:all: \
        --platform manylinux_2_34_x86_64 --python-version 3.11 --dest "${DRIVER_WHEEL%/*}" ibm_db==3.3.0
}

setup_compose() { from_conda_forge "${DOCKER_COMPOSE%/bin/*}" docker-compose; }
