{{/* What the workers and the pods that test, validate and verify share. */}}

{{/* Kubernetes expands $(NAME) in arguments and variables, and reads $$ as $. */}}
{{- define "db2stream.verbatim" }}{{ replace "$" "$$" . | toJson }}{{ end }}

{{- define "db2stream.container" -}}
{{- $image := .Values.image -}}
{{- $repository := required "set image.repository to where you pushed the image that `make image` builds" $image.repository -}}
image: {{ ternary (printf "%s:%s" $repository ($image.tag | default .Chart.AppVersion)) (printf "%s@%s" $repository $image.digest) (empty $image.digest) | quote }}
imagePullPolicy: {{ $image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  {{- toYaml .Values.securityContext | nindent 2 }}
resources:
  {{- toYaml .Values.resources | nindent 2 }}
{{- end }}

{{/* A container that runs db2stream on the release's files, from {root, subcommand, options}. */}}
{{- define "db2stream.program" -}}
{{- $root := .root -}}
{{- $v := $root.Values -}}
{{ include "db2stream.container" $root }}
command: [db2stream]
args:
  - {{ .subcommand }}
  - /etc/db2stream/config/worker.properties
  {{- range concat (include "db2stream.connectorFiles" $root | fromJsonArray) (.options | default list) }}
  - {{ include "db2stream.verbatim" . }}
  {{- end }}
env:
  - name: POD_NAME
    valueFrom: {fieldRef: {fieldPath: metadata.name}}
  - name: POD_IP
    valueFrom: {fieldRef: {fieldPath: status.podIP}}
  - {name: DB2STREAM_LOG_LEVEL, value: {{ $v.log.level }}}
  - {name: DB2STREAM_LOG_FORMAT, value: {{ $v.log.format }}}
  - {name: TMPDIR, value: /tmp}
  {{- if $v.driver.home }}
  - name: IBM_DB_HOME
    value: {{ include "db2stream.verbatim" (ternary $v.driver.home (print "/mnt/driver/" $v.driver.home) (empty $v.driver.volume)) }}
  {{- else }}
  - {name: XDG_DATA_HOME, value: /var/lib/db2stream}
  {{- end }}
  {{- with $v.env }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- with $v.envFrom }}
envFrom:
  {{- toYaml . | nindent 2 }}
{{- end }}
volumeMounts:
  - {name: config, mountPath: /etc/db2stream/config, readOnly: true}
  {{- if include "db2stream.secrets" $root | fromJson }}
  - {name: secrets, mountPath: {{ include "db2stream.secretsFolder" $root }}, readOnly: true}
  {{- end }}
  {{- if $v.connectorConfigMaps }}
  - {name: connector-configmaps, mountPath: /etc/db2stream/connectors, readOnly: true}
  {{- end }}
  {{- if or $v.driver.indexUrl $v.driver.wheel }}
  - {name: driver, mountPath: /var/lib/db2stream, readOnly: true}
  {{- else if $v.driver.volume }}
  - {name: driver-source, mountPath: /mnt/driver, readOnly: true}
  {{- end }}
  - {name: scratch, mountPath: /tmp}
  {{- with $v.extraVolumeMounts }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}

{{- define "db2stream.driverInstaller" -}}
{{- $driver := .Values.driver -}}
name: driver
{{ include "db2stream.container" . }}
command: [db2stream]
args:
  - driver
  - install
  {{- with $driver.wheel }}
  - --from
  - {{ include "db2stream.verbatim" (print "/mnt/driver/" .) }}
  {{- end }}
env:
  - {name: XDG_DATA_HOME, value: /var/lib/db2stream}
  {{- with $driver.indexUrl }}
  - name: PIP_INDEX_URL
    {{- if kindIs "map" . }}
    valueFrom: {{ toJson . }}
    {{- else if regexMatch `://[^/]*@` . }}
    {{- fail "driver.indexUrl holds a login; write {secretKeyRef: {name: SECRET, key: KEY}}" }}
    {{- else }}
    value: {{ include "db2stream.verbatim" . }}
    {{- end }}
  {{- end }}
  {{- with $driver.env }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
volumeMounts:
  - {name: driver, mountPath: /var/lib/db2stream}
  {{- if $driver.volume }}
  - {name: driver-source, mountPath: /mnt/driver, readOnly: true}
  {{- end }}
  {{- with .Values.extraVolumeMounts }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}

{{/* Who a pod is, and where it may run. */}}
{{- define "db2stream.podBasics" -}}
{{- $v := .Values -}}
automountServiceAccountToken: false
{{- /* A Service named "connect" would set CONNECT_PORT and others, which db2stream reads as a worker's keys. */}}
enableServiceLinks: false
securityContext:
  {{- toYaml $v.podSecurityContext | nindent 2 }}
{{- range $field := list "imagePullSecrets" "serviceAccountName" "priorityClassName" "nodeSelector" "tolerations" }}
{{- with get $v $field }}
{{ dict $field . | toYaml }}
{{- end }}
{{- end }}
{{- end }}

{{/* All of a pod's spec but its containers. */}}
{{- define "db2stream.pod" -}}
{{- $v := .Values -}}
{{- $installs := or $v.driver.indexUrl $v.driver.wheel -}}
{{- if ne (list $v.driver.inImage $v.driver.indexUrl $v.driver.wheel $v.driver.home | compact | len) 1 -}}
  {{- fail "say where IBM's driver comes from: set exactly one of driver.inImage, driver.indexUrl, driver.wheel and driver.home" -}}
{{- end -}}
{{- if and (not $v.driver.volume) (or $v.driver.wheel (and $v.driver.home (not (isAbs $v.driver.home)))) -}}
  {{- fail "set driver.volume to the volume that holds driver.wheel or driver.home" -}}
{{- end -}}
{{ include "db2stream.podBasics" . }}
{{- if or $v.extraInitContainers $installs }}
initContainers:
  {{- with $v.extraInitContainers }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
  {{- if $installs }}
  - {{ include "db2stream.driverInstaller" . | indent 4 | trim }}
  {{- end }}
{{- end }}
volumes:
  - name: config
    configMap:
      name: {{ print (include "db2stream.fullname" .) (.configSuffix | default "") | quote }}
  {{- with include "db2stream.secrets" . | fromJson }}
  - name: secrets
    projected:
      defaultMode: 288 # 0440
      sources:
        {{- range $name, $keys := . }}
        - secret:
            name: {{ quote $name }}
            items:
              {{- range $key, $_ := $keys }}
              - {key: {{ quote $key }}, path: {{ printf "%s/%s" $name $key | quote }}}
              {{- end }}
        {{- end }}
  {{- end }}
  {{- with $v.connectorConfigMaps }}
  - name: connector-configmaps
    projected:
      sources:
        {{- range . }}
        - configMap:
            name: {{ quote .name }}
            items:
              - {key: {{ quote .key }}, path: {{ printf "%s/%s" .name .key | quote }}}
        {{- end }}
  {{- end }}
  {{- if $installs }}
  - {name: driver, emptyDir: {sizeLimit: 512Mi}}
  {{- end }}
  {{- with $v.driver.volume }}
  - {{ merge (dict "name" "driver-source") . | toJson }}
  {{- end }}
  - {name: scratch, emptyDir: {sizeLimit: {{ quote $v.scratchSize }}}}
  {{- with $v.extraVolumes }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}
