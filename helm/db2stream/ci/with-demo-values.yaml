# The simulator in place of a Db2, the driver in the image, a nightly verify, and a connector of another team.

image:
  repository: registry.example.com/db2stream
  tag: 0.1.0-driver
driver:
  inImage: true
kafka:
  bootstrapServers: kafka:9092
  groupId: trial
  offsetsTopic: trial-offsets
demo:
  enabled: true
verify:
  enabled: true
  schedule: "30 2 * * *"
  timeZone: Europe/Zurich
connectorConfigMaps:
  - name: billing-connectors
    key: billing.json
    secrets:
      - {name: billing-db2, key: password}
