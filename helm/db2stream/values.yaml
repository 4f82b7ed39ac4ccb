# docs/guides/deployment.md has a complete example, and ci/ has more.
#
# A value under `worker` or `connectors` is text, a whole number, a boolean, a list of texts, or one of:
#   {secretKeyRef: {name: SECRET, key: KEY}}    what that key of an existing Secret holds
#   {secretFileRef: {name: SECRET, key: KEY}}   the path of a file that holds it, for stores and certificates

image:
  # Where you pushed the image of `make image`. A released chart names the released image here.
  repository: ""
  # The default is the chart's appVersion. A digest wins over the tag.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# IBM's driver is not in the plain image. Set exactly one of inImage, indexUrl, wheel and home.
driver:
  # The image is that of `make image VARIANT=driver`, so a pod needs nothing else at its start.
  inImage: false
  # A Python package index, from which an init container fetches IBM's ibm_db wheel at each start of a pod.
  # Use a secretKeyRef if the URL holds a login.
  indexUrl: null
  # The path of that wheel within `volume`. An init container unpacks it.
  wheel: ""
  # The path of a clidriver folder within `volume`. Without a volume, its absolute path in an image of your own.
  home: ""
  # Any volume source, such as {persistentVolumeClaim: {claimName: db2-driver}}. It is mounted read-only.
  volume: {}
  # For the init container, such as HTTPS_PROXY or PIP_CERT.
  env: []

# All three are required. They say where the offsets are, so they do not follow the release's name.
kafka:
  bootstrapServers: ""
  # Names the cluster, its topics and the transactional ids. To take over from Connect, use its group.id.
  groupId: ""
  # To take over from Connect, use its offset.storage.topic.
  offsetsTopic: ""

# The pods share the connectors, and take over from each other. Without this there is one pod at most,
# which is stopped before its successor starts, and connectors made through the API end with it.
cluster:
  enabled: true
replicaCount: 2
# Consumers need isolation.level=read_committed. Only a single pod can do without it.
exactlyOnce: true

# Further keys of the worker's file, such as Kafka's security settings.
worker:
  key.converter: org.apache.kafka.connect.json.JsonConverter
  value.converter: org.apache.kafka.connect.json.JsonConverter

# Each connector's name and its keys. connector.class may be left out.
connectors: {}
# Connector files that are kept whole in existing Secrets: [{name: SECRET, key: shop.json}].
connectorSecrets: []
# Connector files in ConfigMaps of this namespace, such as other releases'. `secrets` lists the keys that a file refers to:
# [{name: CONFIGMAP, key: billing.json, secrets: [{name: SECRET, key: KEY}]}].
connectorConfigMaps: []

# Before an upgrade changes anything, a pod runs `db2stream validate --for-run` on the new files. The Secrets must exist by then.
validation:
  # true, false or auto. auto leaves the pod out where it might never start or end: under `helm template`, and with
  # extraObjects, extraInitContainers, persistent volumes, or annotations and labels that may add a sidecar.
  enabled: auto
  # Less than Helm's default --timeout.
  activeDeadlineSeconds: 240
  # Laid over podLabels and podAnnotations.
  podLabels: {}
  podAnnotations: {}

# A CronJob that compares each topic with its table. It reads both whole, and its Job fails if they differ.
verify:
  enabled: false
  schedule: "0 3 * * 0"
  # Such as Europe/Zurich. The default is that of Kubernetes' controller manager.
  timeZone: ""
  # Patterns for SCHEMA.TABLE. The default is all.
  tables: []
  # Has the connector send the right rows and deletes. It needs a signal channel; see docs/operations/verify.md.
  repair: false
  extraArgs: []
  activeDeadlineSeconds: 21600
  # Laid over podLabels and podAnnotations, as to turn off a sidecar that would keep the Job from ending.
  podLabels: {}
  podAnnotations: {}

# Adds the Db2 simulator with a small shop, and a connector named demo for it. Kafka and IBM's driver are still needed.
demo:
  enabled: false
  # That of `make image VARIANT=simulator`. The default is image.repository with the tag APPVERSION-simulator.
  image: ""

# Kafka Connect's REST API. It listens on each pod's loopback, which `kubectl port-forward` reaches.
api:
  port: 8083
  # Opens it to other pods through the Service. That takes one of the next three.
  expose: false
  # A secretKeyRef to "token,token".
  bearerTokens: {}
  # A secretKeyRef to "user:password,user:password".
  basicUsers: {}
  allowUnauthenticated: false
  # The name of a Secret of type kubernetes.io/tls. With it, the API speaks HTTPS.
  tlsSecret: ""

# Probes and /metrics, without a login. Nothing can be changed through this port.
monitoring:
  port: 9404
  # Both need the Prometheus Operator.
  serviceMonitor:
    enabled: false
    interval: 30s
    labels: {}
  alerts:
    enabled: false
    labels: {}
    # Names of alerts to leave out.
    disabled: []
    # Where you keep docs/operations/runbook.md. Each alert links to its section.
    runbookUrl: ""
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard:
    enabled: false
    labels:
      grafana_dashboard: "1"

# The address of the monitoring port and of an exposed API. Empty means all; "${env:POD_IP}" is the pod's own IPv4 address.
listenAddress: ""

log:
  level: info
  format: json

networkPolicy:
  enabled: false
  # Peers that may reach each port. An empty list admits nobody.
  apiFrom: []
  monitoringFrom: []
  # Rules for Db2, Kafka, the schema registry and the driver's index. DNS is added. An empty list leaves egress alone.
  egress: []

# Made when there is more than one replica.
podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

resources:
  requests:
    cpu: 100m
    memory: 256Mi
  limits:
    # Raise this from 7,000 busy tables on; see "Memory at scale" in docs/internals/fault-testing.md.
    memory: 1Gi
# The limit of /tmp. A repair needs the key and about 70 bytes there for each row and each record.
scratchSize: 20Gi
# Covers task.shutdown.graceful.timeout.ms, in which the last offsets are stored.
terminationGracePeriodSeconds: 60

# Neither probe asks Db2, and only readiness depends on Kafka, so an outage restarts no pod.
livenessProbe:
  periodSeconds: 10
  timeoutSeconds: 5
  failureThreshold: 6
readinessProbe:
  periodSeconds: 5
  timeoutSeconds: 5
  failureThreshold: 3

# On OpenShift, set runAsUser, runAsGroup and fsGroup to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

fullnameOverride: ""
# An existing account. db2stream does not use Kubernetes' API, so no token is mounted.
serviceAccountName: ""
podLabels: {}
podAnnotations: {}
priorityClassName: ""
# IBM's driver is for x86-64.
nodeSelector:
  kubernetes.io/os: linux
  kubernetes.io/arch: amd64
tolerations: []
# The default prefers a node of its own for each pod.
affinity: {}
topologySpreadConstraints: []

env: []
envFrom: []
extraVolumes: []
# For every container that runs db2stream.
extraVolumeMounts: []
extraInitContainers: []
extraObjects: []
