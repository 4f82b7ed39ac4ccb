{{/* Values to the worker's and the connectors' files. No value is ever evaluated as a template. */}}

{{- define "db2stream.secretsFolder" }}/etc/db2stream/secrets{{ end }}

{{/* The worker's keys as JSON, with references to Secrets still in their form from the values. */}}
{{- define "db2stream.workerKeys" -}}
{{- $v := .Values -}}
{{- if and $v.cluster.enabled (not $v.exactlyOnce) -}}
  {{- fail "a cluster always writes through Kafka transactions: leave exactlyOnce on, or set cluster.enabled=false and replicaCount=1" -}}
{{- end -}}
{{- if and (not $v.cluster.enabled) (gt (int $v.replicaCount) 1) -}}
  {{- fail "without a cluster every pod would run every connector: set replicaCount=1, or cluster.enabled=true" -}}
{{- end -}}
{{- if and $v.api.expose (not (or $v.api.bearerTokens $v.api.basicUsers $v.api.allowUnauthenticated)) -}}
  {{- fail "api.expose would let any pod change the connectors: set api.bearerTokens or api.basicUsers, or else api.allowUnauthenticated=true" -}}
{{- end -}}
{{- if eq (int $v.api.port) (int $v.monitoring.port) -}}
  {{- fail "api.port and monitoring.port must differ" -}}
{{- end -}}
{{- $keys := dict
  "bootstrap.servers" (required "set kafka.bootstrapServers" $v.kafka.bootstrapServers)
  "group.id" (required "set kafka.groupId to a name that no other db2stream cluster on this Kafka has" $v.kafka.groupId)
  "offset.storage.topic" (required "set kafka.offsetsTopic; to take over from Connect, use its offset.storage.topic" $v.kafka.offsetsTopic)
  "cluster.enabled" $v.cluster.enabled
  "exactly.once.source.support" (ternary "enabled" "disabled" $v.exactlyOnce)
  "listeners" (printf "%s://%s:%d" (ternary "http" "https" (empty $v.api.tlsSecret)) (ternary $v.listenAddress "127.0.0.1" $v.api.expose) (int $v.api.port))
  "rest.monitoring.listeners" (printf "http://%s:%d" $v.listenAddress (int $v.monitoring.port))
-}}
{{- with $v.api.bearerTokens }}{{ $_ := set $keys "rest.auth.bearer.tokens" . }}{{ end -}}
{{- with $v.api.basicUsers }}{{ $_ := set $keys "rest.auth.basic.users" . }}{{ end -}}
{{- with $v.api.tlsSecret -}}
  {{- $_ := set $keys "listeners.https.ssl.keystore.type" "PEM" -}}
  {{- $_ := set $keys "listeners.https.ssl.keystore.key" (dict "secretKeyRef" (dict "name" . "key" "tls.key")) -}}
  {{- $_ := set $keys "listeners.https.ssl.keystore.certificate.chain" (dict "secretKeyRef" (dict "name" . "key" "tls.crt")) -}}
{{- end -}}
{{- range $key, $value := $v.worker -}}
  {{- if or (hasKey $keys $key) (eq $key "admin.listeners") -}}
    {{- fail (printf "worker: the chart decides %s; use the values under kafka, cluster, exactlyOnce, api and monitoring" $key) -}}
  {{- end -}}
  {{- if not (kindIs "invalid" $value) }}{{ $_ := set $keys $key $value }}{{ end -}}
{{- end -}}
{{- /* A connector's status then names its pod. */ -}}
{{- if not (hasKey $keys "rest.advertised.host.name") }}{{ $_ := set $keys "rest.advertised.host.name" "${env:POD_NAME}" }}{{ end -}}
{{- toJson $keys -}}
{{- end }}

{{/* Fails if {owner, key, text} would put a secret in the ConfigMap. */}}
{{- define "db2stream.refuseSecret" -}}
{{- $literal := regexReplaceAll `\$\{[^}]*\}` .text "" | trim -}}
{{- $secret := false -}}
{{- if regexMatch `^(snapshot\.select\.statement\.overrides|row\.filter\.tables)\.` .key -}}
  {{- /* The rest of these keys is a table's name. */ -}}
{{- else if regexMatch `(?i)\.with\.salt\.` .key -}}
  {{- fail (printf "%s: the name of a column.mask.hash key holds its salt, which does not belong in a ConfigMap; keep this connector's file in a Secret, and list it under connectorSecrets" .owner) -}}
{{- else if regexMatch `(?i)(password|passwd|pwd|secret|api[._]?key|(keystore|ssl)\.key|key\.pem|\.tokens?)$` .key -}}
  {{- $secret = $literal -}}
{{- else if regexMatch `(?i)(user\.info|basic\.users)$` .key -}}
  {{- $secret = regexMatch `:[^,]` $literal -}}
{{- else if regexMatch `(?i)(jaas\.config|url)$` .key -}}
  {{- $secret = regexMatch `(?i)(password|pwd|secret)\s*=\s*("[^"]|'[^']|[^"';\s])|://[^/@:]*:[^/@]+@` $literal -}}
{{- end -}}
{{- if $secret -}}
  {{- fail (printf "%s: %s holds a secret, which does not belong in a ConfigMap; write {secretKeyRef: {name: SECRET, key: KEY}}" .owner .key) -}}
{{- end -}}
{{- end }}

{{/* What db2stream is to read for {owner, key, value}, where the value is no list. */}}
{{- define "db2stream.text" -}}
{{- $folder := include "db2stream.secretsFolder" . -}}
{{- if kindIs "map" .value -}}
  {{- with .value.secretKeyRef }}{{ printf "${directory:%s/%s:%s}" $folder .name .key }}{{ end -}}
  {{- with .value.secretFileRef }}{{ printf "%s/%s/%s" $folder .name .key }}{{ end -}}
{{- else -}}
  {{- /* Helm holds numbers as floats: printed, 1000000 would be 1e+06, and longer ones have lost digits. */ -}}
  {{- $text := ternary (toString .value) (toJson .value) (kindIs "string" .value) -}}
  {{- if not (or (kindIs "string" .value) (regexMatch `^(true|false|-?[0-9]{1,15})$` $text)) -}}
    {{- fail (printf "%s: put the value of %s in quotes, since Helm changes fractions and long numbers" .owner .key) -}}
  {{- end -}}
  {{- include "db2stream.refuseSecret" (dict "owner" .owner "key" .key "text" $text) -}}
  {{- $text -}}
{{- end -}}
{{- end }}

{{- define "db2stream.workerFile" -}}
{{- range $key, $value := include "db2stream.workerKeys" . | fromJson -}}
  {{- $text := include "db2stream.text" (dict "owner" "worker" "key" $key "value" (ternary (join "," $value) $value (kindIs "slice" $value))) -}}
  {{- /* Helm deletes the words <no value> from whatever it renders. */ -}}
  {{- $text = $text | replace `\` `\\` | replace "\n" `\n` | replace "\r" `\r` | replace "<" `\u003c` -}}
  {{- printf "%s=%s\n" $key $text -}}
{{- end -}}
{{- end }}

{{/* The connectors of the values as JSON, with the demo's. */}}
{{- define "db2stream.connectors" -}}
{{- $connectors := deepCopy .Values.connectors -}}
{{- if (.Values.demo).enabled -}}
  {{- $simulator := print (include "db2stream.fullname" .) "-db2" -}}
  {{- /* A new simulator starts from nothing, and when_needed has the topics repaired then. */ -}}
  {{- $demo := dict
    "database.hostname" $simulator
    "database.dbname" "TESTDB"
    "database.user" "db2inst1"
    "database.password" (dict "secretKeyRef" (dict "name" $simulator "key" "password"))
    "topic.prefix" (print .Values.kafka.groupId "-demo")
    "table.include.list" `SHOP\..*`
    "snapshot.mode" "when_needed"
    "decimal.handling.mode" "string"
    "key.converter" "org.apache.kafka.connect.json.JsonConverter"
    "key.converter.schemas.enable" "false"
    "value.converter" "org.apache.kafka.connect.json.JsonConverter"
    "value.converter.schemas.enable" "false"
  -}}
  {{- if get $connectors "demo" }}{{ fail "demo.enabled adds a connector named demo: give yours another name" }}{{ end -}}
  {{- $_ := set $connectors "demo" $demo -}}
{{- end -}}
{{- toJson $connectors -}}
{{- end }}

{{/* The ConfigMap's files as JSON. */}}
{{- define "db2stream.files" -}}
{{- $files := dict "worker.properties" (include "db2stream.workerFile" .) -}}
{{- range $name, $keys := include "db2stream.connectors" . | fromJson -}}
  {{- if not (kindIs "invalid" $keys) -}}
    {{- $config := dict "connector.class" "io.debezium.connector.db2.Db2Connector" -}}
    {{- /* A pod that ends is started again, and would try a refused password each time. */ -}}
    {{- if not $.Values.cluster.enabled }}{{ $_ := set $config "auto.restart.enabled" "true" }}{{ end -}}
    {{- range $key, $value := $keys -}}
      {{- $owner := printf "connectors.%s" $name -}}
      {{- if kindIs "slice" $value -}}
        {{- include "db2stream.refuseSecret" (dict "owner" $owner "key" $key "text" (join "," $value)) -}}
        {{- $_ := set $config $key $value -}}
      {{- else if not (kindIs "invalid" $value) -}}
        {{- $_ := set $config $key (include "db2stream.text" (dict "owner" $owner "key" $key "value" $value)) -}}
      {{- end -}}
    {{- end -}}
    {{- /* The name is part of the offset's key, so any is allowed. A file's name is more limited. */ -}}
    {{- $file := regexReplaceAll `[^A-Za-z0-9_-]` $name "_" | trunc 63 -}}
    {{- if ne $file $name }}{{ $file = printf "%s.%s" $file (sha256sum $name | trunc 8) }}{{ end -}}
    {{- $_ := set $files (printf "%s.json" $file) (dict "name" $name "config" $config | toPrettyJson) -}}
  {{- end -}}
{{- end -}}
{{- toJson $files -}}
{{- end }}

{{/* The paths of all connector files, as JSON. */}}
{{- define "db2stream.connectorFiles" -}}
{{- $paths := list -}}
{{- range without (include "db2stream.files" . | fromJson | keys | sortAlpha) "worker.properties" -}}
  {{- $paths = append $paths (print "/etc/db2stream/config/" .) -}}
{{- end -}}
{{- range .Values.connectorSecrets -}}
  {{- $paths = append $paths (printf "%s/%s/%s" (include "db2stream.secretsFolder" $) .name .key) -}}
{{- end -}}
{{- range .Values.connectorConfigMaps -}}
  {{- $path := printf "/etc/db2stream/connectors/%s/%s" .name .key -}}
  {{- if has $path $paths }}{{ fail (printf "connectorConfigMaps has %s of %s twice" .key .name) }}{{ end -}}
  {{- $paths = append $paths $path -}}
{{- end -}}
{{- toJson $paths -}}
{{- end }}

{{/* Changes with any file that is no Secret. `helm template` cannot see those of other releases. */}}
{{- define "db2stream.checksum" -}}
{{- $content := include "db2stream.files" . -}}
{{- range .Values.connectorConfigMaps -}}
  {{- $content = print $content (lookup "v1" "ConfigMap" $.Release.Namespace .name | dig "data" .key "" | toJson) -}}
{{- end -}}
{{- sha256sum $content -}}
{{- end }}

{{/* The keys that are referred to, as JSON: {SECRET: {KEY: true}}. */}}
{{- define "db2stream.secrets" -}}
{{- $references := .Values.connectorSecrets -}}
{{- range .Values.connectorConfigMaps }}{{ $references = concat $references (.secrets | default list) }}{{ end -}}
{{- range $keys := append (include "db2stream.connectors" . | fromJson | values) (include "db2stream.workerKeys" . | fromJson) -}}
  {{- range $value := $keys -}}
    {{- if kindIs "map" $value }}{{ $references = concat $references (values $value) }}{{ end -}}
  {{- end -}}
{{- end -}}
{{- $secrets := dict -}}
{{- range $references }}{{ $_ := merge $secrets (dict .name (dict .key true)) }}{{ end -}}
{{- toJson $secrets -}}
{{- end }}
