# The services that compose.yaml and compose.demo.yaml extend.

services:
  kafka:
    image: apache/kafka:4.1.0
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
    volumes:
      - kafka:/var/lib/kafka/data

  program:
    build: {context: ../..}
    platform: linux/amd64
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

  driver:
    extends: program
    command: [driver, install]
    environment:
      PIP_INDEX_URL: ${PIP_INDEX_URL:?name the Python package index to fetch IBM's driver from}
    volumes:
      - driver:/var/lib/db2stream

  worker:
    extends: program
    volumes:
      - driver:/var/lib/db2stream:ro
      - .:/shop:ro
    tmpfs: [/tmp]
    stop_grace_period: 1m
