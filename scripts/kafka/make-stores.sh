#!/usr/bin/env bash
# Writes throw-away certificates, and stores of them in every format, into a folder.
# docs/internals/development.md lists the files.
set -euo pipefail
cd "${1:?usage: make-stores.sh FOLDER}"
password=store-secret

authority() {
    openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj "/CN=$1" -keyout "$1.key" -out "$1.pem"
}

certificate() {
    openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj "/CN=$1" -CA ca.pem -CAkey ca.key \
        -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:localhost,IP:127.0.0.1 \
        -keyout "$1.key" -out "$1.pem"
    openssl pkcs12 -export -name "$1" -inkey "$1.key" -in "$1.pem" -certfile ca.pem \
        -passout "pass:$password" -out "$1.p12"
}

store() { keytool -J-XX:TieredStopAtLevel=1 -J-XX:+UseSerialGC -noprompt "$@"; }

authority ca
authority other-ca
certificate server
certificate client
cat client.key client.pem ca.pem >client-keystore.pem
store -importcert -alias ca -file ca.pem -storetype JKS -keystore truststore.jks -storepass "$password"
store -importcert -alias ca -file ca.pem -storetype PKCS12 -keystore truststore.p12 -storepass "$password"
store -importkeystore -srcalias client -srckeystore client.p12 -srcstorepass "$password" \
    -deststoretype JKS -destkeystore client.jks -deststorepass "$password" -destkeypass key-secret
