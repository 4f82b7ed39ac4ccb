# shellcheck shell=bash
# Where scripts/setup.sh puts things. Sourced by the other scripts.

repository=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# shellcheck disable=SC2034 # The scripts in packaging/ read it.
version=$(sed -n 's/^version = "\(.*\)"/\1/p' "$repository/Cargo.toml")
export DB2STREAM_DEV_CACHE=${DB2STREAM_DEV_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/db2stream-dev}

# Named after the list of jars, so that a changed list is fetched anew.
KAFKA_JARS=$DB2STREAM_DEV_CACHE/kafka-$(cksum <"$repository/scripts/kafka/pom.xml" | cut -d' ' -f1)
export KAFKA_JARS
export APICURIO_VERSION=2.3.1.Final
export APICURIO_JAR=$DB2STREAM_DEV_CACHE/apicurio-$APICURIO_VERSION/apicurio-registry-app-$APICURIO_VERSION-runner.jar
export TEST_PYTHON=$DB2STREAM_DEV_CACHE/python/bin/python

# A toolchain in the cache exists only if the machine's own would not do, so it comes first.
export PATH=$DB2STREAM_DEV_CACHE/rust/bin:$PATH:${CARGO_HOME:-$HOME/.cargo}/bin

say() { echo "$(basename "$0"): $*" >&2; }
die() {
    say "$*"
    exit 1
}

# Each scripts/*/env.sh says the same for the parts of the setup.sh beside it.
for more in "$repository"/scripts/*/env.sh; do
    # shellcheck source=/dev/null
    if [[ -f $more ]]; then source "$more"; fi
done
