# A small shop in IBM's Db2 Community Edition, one Kafka node and db2stream, for trying it out.
# It has never been started; see docs/guides/deployment.md.
#
#   DB2_LICENSE=accept DB2_PASSWORD=... PIP_INDEX_URL=... docker compose up --build

name: db2stream

x-db2stream: &db2stream
  build: .
  platform: linux/amd64
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  db2:
    image: icr.io/db2_community/db2:11.5.9.0
    platform: linux/amd64
    hostname: db2
    # IBM's image sets kernel parameters.
    privileged: true
    environment:
      LICENSE: ${DB2_LICENSE:?set it to accept if you accept the licence of IBM's Db2 image}
      DB2INST1_PASSWORD: ${DB2_PASSWORD:?choose a password for db2inst1}
      DBNAME: TESTDB
      ARCHIVE_LOGS: "true"
    volumes:
      - db2:/database
      - ./packaging/compose:/shop:ro
      - ./packaging/compose/db2-hook.sh:/var/custom/db2-hook.sh:ro
    healthcheck:
      test: [CMD, pgrep, -x, asncap]
      interval: 10s
      start_period: 20m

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

  driver:
    <<: *db2stream
    command: [driver, install]
    environment:
      PIP_INDEX_URL: ${PIP_INDEX_URL:?name the Python package index to fetch IBM's driver from}
    volumes:
      - driver:/var/lib/db2stream

  db2stream:
    <<: *db2stream
    command: [run, /shop/worker.properties, /shop/connector.json]
    environment:
      DB2_PASSWORD: ${DB2_PASSWORD:?choose a password for db2inst1}
    volumes:
      - driver:/var/lib/db2stream:ro
      - ./packaging/compose:/shop:ro
    tmpfs: [/tmp]
    stop_grace_period: 1m
    depends_on:
      db2: {condition: service_healthy}
      driver: {condition: service_completed_successfully}
      kafka: {condition: service_started}

volumes:
  db2:
  driver:
  kafka:
