# The Db2 simulator with a small shop, one Kafka node and db2stream. It needs no Db2, and publishes no port.
#
#   PIP_INDEX_URL=... docker compose --file compose.demo.yaml up --build --attach events
#
# It is a file and no profile, because Compose asks for the Db2 licence of compose.yaml under any profile.

name: db2stream-demo

services:
  db2:
    extends: {file: packaging/compose/common.yaml, service: program}
    build: {target: simulator}
    command: [--address=0.0.0.0]
    tmpfs: [/tmp]

  kafka:
    extends: {file: packaging/compose/common.yaml, service: kafka}

  driver:
    extends: {file: packaging/compose/common.yaml, service: driver}

  db2stream:
    extends: {file: packaging/compose/common.yaml, service: worker}
    command: [run, /shop/worker.properties, /demo/connector.json]
    environment:
      # The simulator's default.
      DB2_PASSWORD: example
    volumes:
      - ./packaging/demo:/demo:ro
    depends_on:
      db2: {condition: service_started}
      driver: {condition: service_completed_successfully}
      kafka: {condition: service_started}

  events:
    image: apache/kafka:4.1.0
    entrypoint: [/opt/kafka/bin/kafka-console-consumer.sh]
    command: [--bootstrap-server, "kafka:9092", --topic, demo.SHOP.ORDERS, --from-beginning, --isolation-level, read_committed]
    depends_on: [db2stream]

volumes:
  driver:
  kafka:
