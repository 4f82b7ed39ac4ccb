# A small shop in IBM's Db2 Community Edition, one Kafka node and db2stream, for trying it out.
# It has never been started; see docs/guides/deployment.md. compose.demo.yaml needs no Db2.
#
#   DB2_LICENSE=accept DB2_PASSWORD=... PIP_INDEX_URL=... docker compose up --build

name: db2stream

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
    extends: {file: packaging/compose/common.yaml, service: kafka}

  driver:
    extends: {file: packaging/compose/common.yaml, service: driver}

  db2stream:
    extends: {file: packaging/compose/common.yaml, service: worker}
    command: [run, /shop/worker.properties, /shop/connector.json]
    environment:
      DB2_PASSWORD: ${DB2_PASSWORD:?choose a password for db2inst1}
    depends_on:
      db2: {condition: service_healthy}
      driver: {condition: service_completed_successfully}
      kafka: {condition: service_started}

volumes:
  db2:
  driver:
  kafka:
