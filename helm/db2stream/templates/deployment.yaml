{{- $v := .Values -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "db2stream.metadata" (dict "root" .) | nindent 2 }}
spec:
  replicas: {{ int $v.replicaCount }}
  strategy:
    {{- if $v.cluster.enabled }}
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- else }}
    type: Recreate
    {{- end }}
  selector:
    matchLabels:
      {{- include "db2stream.workerLabels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "db2stream.workerLabels" . | fromYaml) $v.podLabels | toYaml | nindent 8 }}
      annotations:
        {{- merge (dict "checksum/config" (include "db2stream.checksum" .)) $v.podAnnotations | toYaml | nindent 8 }}
    spec:
      {{- include "db2stream.pod" . | nindent 6 }}
      terminationGracePeriodSeconds: {{ int $v.terminationGracePeriodSeconds }}
      affinity:
        {{- with $v.affinity }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    {{- include "db2stream.workerLabels" . | nindent 20 }}
        {{- end }}
      {{- with $v.topologySpreadConstraints }}
      topologySpreadConstraints:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      containers:
        - name: db2stream
          {{- include "db2stream.program" (dict "root" . "subcommand" "run") | nindent 10 }}
          ports:
            - {name: monitoring, containerPort: {{ int $v.monitoring.port }}}
            {{- if $v.api.expose }}
            - {name: api, containerPort: {{ int $v.api.port }}}
            {{- end }}
          livenessProbe:
            {{- merge (dict "httpGet" (dict "path" "/livez" "port" "monitoring")) $v.livenessProbe | toYaml | nindent 12 }}
          readinessProbe:
            {{- merge (dict "httpGet" (dict "path" "/readyz" "port" "monitoring")) $v.readinessProbe | toYaml | nindent 12 }}
