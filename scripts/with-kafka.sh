#!/usr/bin/env bash
# Runs a command beside a throw-away, single-node Apache Kafka on free loopback ports.
#
#   with-kafka.sh [--secure] COMMAND [ARGUMENT...]
#
# The command finds the broker in KAFKA_BOOTSTRAP, and its process in KAFKA_PID.
# --secure adds the listeners KAFKA_TLS, KAFKA_MUTUAL_TLS,
# KAFKA_SASL and KAFKA_SASL_TLS, and certificates in the folder KAFKA_STORES; see docs/internals/development.md.
# KAFKA_JAVA_OPTIONS replaces the JVM's options, which favour a quick start over throughput.
set -euo pipefail
# shellcheck source=scripts/env.sh
source "$(dirname "$0")/env.sh"

secure=false
if [[ ${1:-} == --secure ]]; then
    secure=true
    shift
fi
(($#)) || die "usage: with-kafka.sh [--secure] COMMAND [ARGUMENT...]"
"$repository/scripts/setup.sh" kafka

folder=$(mktemp -d -t db2stream-kafka.XXXXXX)
broker=
child=
clean_up() {
    trap '' INT TERM HUP
    if [[ -n $child ]] && kill -- "-$child" 2>/dev/null; then
        wait "$child" 2>/dev/null || true
    fi
    # The data is thrown away, so an orderly shutdown would only take time.
    if [[ -n $broker ]]; then
        { kill -KILL "$broker" && wait "$broker"; } 2>/dev/null || true
    fi
    rm -rf "$folder"
}
trap clean_up EXIT
trap 'exit 129' HUP
trap 'exit 130' INT
trap 'exit 143' TERM

listening() { (exec 3<>"/dev/tcp/127.0.0.1/$1") 2>/dev/null; }

# Below the range from which the kernel hands out ports, so no other socket takes one while the JVM starts.
free_ports() {
    local port=$((20000 + RANDOM % 12000)) found=0
    while ((found < $1)); do
        port=$((port + 1))
        if ! listening "$port"; then
            echo "$port"
            found=$((found + 1))
        fi
    done
}

give_up() {
    tail -n 40 "$folder/broker.log" >&2
    die "$1"
}

mapfile -t ports < <(free_ports 6)
export KAFKA_BOOTSTRAP=127.0.0.1:${ports[0]}
controller=127.0.0.1:${ports[1]}
listeners=PLAINTEXT://$KAFKA_BOOTSTRAP
users=()
cp "$repository/scripts/kafka/broker.properties" "$folder/"

if $secure; then
    export KAFKA_TLS=127.0.0.1:${ports[2]} KAFKA_MUTUAL_TLS=127.0.0.1:${ports[3]}
    export KAFKA_SASL=127.0.0.1:${ports[4]} KAFKA_SASL_TLS=127.0.0.1:${ports[5]}
    export KAFKA_STORES=$folder/stores
    mkdir "$KAFKA_STORES"
    "$repository/scripts/kafka/make-stores.sh" "$KAFKA_STORES" &>"$folder/broker.log" ||
        give_up "could not make the certificates"
    listeners+=,TLS://$KAFKA_TLS,MUTUAL://$KAFKA_MUTUAL_TLS,SASL://$KAFKA_SASL,SASLTLS://$KAFKA_SASL_TLS
    users=(--add-scram 'SCRAM-SHA-256=[name=streamer,password=sasl-secret]'
        --add-scram 'SCRAM-SHA-512=[name=streamer,password=sasl-secret]')
    cat "$repository/scripts/kafka/secure.properties" - >>"$folder/broker.properties" <<END
ssl.keystore.location=$KAFKA_STORES/server.p12
ssl.truststore.location=$KAFKA_STORES/truststore.p12
END
fi

cat >>"$folder/broker.properties" <<END
log.dirs=$folder/data
controller.quorum.voters=1@$controller
listeners=$listeners,CONTROLLER://$controller
advertised.listeners=$listeners
END

read -ra options <<<"${KAFKA_JAVA_OPTIONS:--Xmx768m -XX:+UseSerialGC -XX:TieredStopAtLevel=1}"
java=(java "${options[@]}" -XX:-UsePerfData -Djava.net.preferIPv4Stack=true -cp "$KAFKA_JARS/*:$folder/classes")

if $secure; then
    "${java[@]}" com.sun.tools.javac.Main -proc:none -d "$folder/classes" \
        "$repository/scripts/kafka/CloudTokens.java" &>"$folder/broker.log" ||
        give_up "could not compile the broker's check of tokens"
fi

"${java[@]}" kafka.tools.StorageTool format --cluster-id ZGIyc3RyZWFtLXRlc3RzIQ \
    --config "$folder/broker.properties" "${users[@]}" &>"$folder/broker.log" ||
    give_up "could not format the broker's storage"
"${java[@]}" kafka.Kafka "$folder/broker.properties" &>"$folder/broker.log" </dev/null &
broker=$!
export KAFKA_PID=$broker

deadline=$((SECONDS + 180))
until grep -qs 'Kafka Server started' "$folder/broker.log"; do
    kill -0 "$broker" 2>/dev/null || give_up "the broker stopped while starting"
    ((SECONDS < deadline)) || give_up "the broker did not start within 3 minutes"
    sleep 0.1
done

# In the background, because bash would hold back the traps until a foreground command ends, and in a
# process group of its own, so that whatever it started ends with it.
set -m
"$@" </dev/null &
child=$!
set +m
wait "$child"
