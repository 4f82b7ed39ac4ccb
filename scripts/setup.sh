#!/usr/bin/env bash
# Installs what is missing of the named parts, on Debian or Ubuntu, as root or through sudo.
#
#   build    C toolchain, OpenSSL, SASL, curl and zlib headers, Rust
#   driver   what IBM's driver needs at run time, and the driver (by db2stream on the PATH, or DB2STREAM)
#   kafka    Java, and Apache Kafka's jars
#   registry Java, and Apicurio's schema registry
#   python   ibm_db and Confluent's client in a virtual environment
#   locales  the German locale, whose decimal comma the driver tests need
#   lint     clippy, rustfmt, shellcheck, ruff, mypy, hadolint
#
# Each scripts/*/setup.sh adds parts of its own, as functions named setup_PART.
set -euo pipefail
# shellcheck source=scripts/env.sh
source "$(dirname "$0")/env.sh"

# Standard output belongs to the command that follows the setup.
exec >&2

rust_version=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' "$repository/Cargo.toml")

have() { command -v "$1" >/dev/null; }

as_root() {
    if ((EUID == 0)); then
        "$@"
    elif have sudo; then
        sudo "$@"
    else
        die "sudo is missing; run this as root, then try again: $*"
    fi
}

packages() {
    if ! have dpkg-query; then
        say "this is not Debian, so make sure that the equivalents of these are installed: $*"
        return
    fi
    local package missing=()
    for package; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    say "installing ${missing[*]}"
    as_root apt-get -o DPkg::Lock::Timeout=300 -qq update
    as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get -o DPkg::Lock::Timeout=300 -qq install --no-install-recommends "${missing[@]}"
}

at_least() { [[ -n $1 && $(printf '%s\n' "$1" "$2" | sort -V | head -1) == "$2" ]]; }

rust_is_recent() { at_least "$(cargo --version 2>/dev/null | cut -d' ' -f2)" "$rust_version"; }

rust_can_lint() { cargo clippy --version &>/dev/null && cargo fmt --version &>/dev/null; }

conda_client() { command -v micromamba || command -v mamba || command -v conda; }

rust_from_conda_forge() {
    local client
    client=$(conda_client) || return 1
    say "installing Rust $rust_version from conda-forge"
    "$client" create --yes --quiet --prefix "$DB2STREAM_DEV_CACHE/rust" \
        --override-channels --channel conda-forge "rust=$rust_version" && hash -r
}

rust_from_rustup() {
    say "installing Rust $rust_version with rustup"
    if ! have rustup; then
        packages ca-certificates curl
        curl --proto '=https' --fail --silent --show-error https://sh.rustup.rs |
            sh -s -- -y --no-modify-path --default-toolchain none || return 1
    fi
    rustup toolchain install --profile minimal --component clippy,rustfmt "$rust_version" || return 1
    # A link leaves the user's default toolchain as it is.
    ln -sfn "$(rustup run "$rust_version" rustc --print sysroot)" "$DB2STREAM_DEV_CACHE/rust" && hash -r
}

python_environment() {
    packages python3 python3-venv
    [[ -x $TEST_PYTHON ]] || python3 -m venv --clear "$DB2STREAM_DEV_CACHE/python"
}

python_packages() {
    local requirements=$repository/scripts/requirements-$1.txt
    local installed=$DB2STREAM_DEV_CACHE/python/requirements-$1.txt
    [[ -x $TEST_PYTHON ]] && cmp --silent "$requirements" "$installed" && return
    python_environment
    say "installing the Python packages of $requirements"
    "$TEST_PYTHON" -m pip install --quiet --disable-pip-version-check --requirement "$requirements"
    cp "$requirements" "$installed"
}

java_runtime() {
    at_least "$(java -version 2>&1 | sed -n 's/.* version "\([0-9.]*\).*/\1/p')" 17 || packages default-jre-headless
}

maven_dependency() {
    have mvn || packages maven
    mvn --batch-mode --quiet "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:$1" "${@:2}"
}

setup_build() {
    packages build-essential pkg-config libssl-dev libsasl2-dev libcurl4-openssl-dev zlib1g-dev
    rust_is_recent || rust_from_conda_forge || rust_from_rustup ||
        die "could not install Rust; install version $rust_version or later and try again"
}

setup_driver() {
    packages ca-certificates libpam0g
    [[ -z ${IBM_DB_HOME:-} ]] || return 0
    # The download follows pip's index settings, which pip itself knows best.
    have pip || have pip3 || packages python3-pip
    "${DB2STREAM:-db2stream}" driver install
}

setup_kafka() {
    packages openssl python3
    java_runtime
    [[ -d $KAFKA_JARS ]] && return
    say "fetching Apache Kafka into $KAFKA_JARS"
    rm -rf "$KAFKA_JARS.partial"
    maven_dependency copy-dependencies --file "$repository/scripts/kafka/pom.xml" \
        -DincludeScope=runtime -DoutputDirectory="$KAFKA_JARS.partial"
    mv "$KAFKA_JARS.partial" "$KAFKA_JARS"
}

setup_registry() {
    java_runtime
    [[ -f $APICURIO_JAR ]] && return
    local folder=${APICURIO_JAR%/*}
    say "fetching Apicurio Registry into $folder"
    rm -rf "$folder" "$folder.partial"
    maven_dependency copy -DoutputDirectory="$folder.partial" \
        -Dartifact="io.apicurio:apicurio-registry-app:$APICURIO_VERSION:tar.gz:all"
    tar --extract --directory "$folder.partial" --file "$folder.partial"/*.tar.gz
    rm "$folder.partial"/*.tar.gz
    mv "$folder.partial" "$folder"
}

setup_python() { python_packages test; }

setup_locales() {
    local present
    present=$(locale -a)
    [[ $present == *de_DE.utf8* && $present == *de_DE.iso88591* ]] && return
    packages locales
    say "generating the locale de_DE"
    as_root localedef --inputfile de_DE --charmap UTF-8 de_DE.UTF-8
    as_root localedef --inputfile de_DE --charmap ISO-8859-1 de_DE.ISO-8859-1
}

setup_lint() {
    have shellcheck || packages shellcheck
    python_packages lint
    rust_can_lint || { have rustup && rustup component add clippy rustfmt; } || true
    rust_can_lint || rust_from_conda_forge || rust_from_rustup ||
        die "could not install clippy and rustfmt; add them to your Rust toolchain and try again"
}

shopt -s nullglob
for more in "$repository"/scripts/*/setup.sh; do
    # shellcheck source=/dev/null
    source "$more"
done
shopt -u nullglob

parts=$(declare -F | sed -n 's/^declare -f setup_//p' | xargs)
(($#)) || die "name one or more parts: $parts"
mkdir -p "$DB2STREAM_DEV_CACHE"
exec 9>"$DB2STREAM_DEV_CACHE/setup.lock"
flock 9
for part; do
    declare -F "setup_$part" >/dev/null || die "unknown part '$part'; the parts are: $parts"
    "setup_$part"
done
