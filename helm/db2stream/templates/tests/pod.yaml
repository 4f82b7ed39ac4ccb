{{- $v := .Values -}}
apiVersion: v1
kind: Pod
metadata:
  {{- include "db2stream.metadata" (dict "root" . "suffix" "-test" "labels" (merge (dict "app.kubernetes.io/component" "test") $v.podLabels)) | nindent 2 }}
  annotations:
    {{- merge (dict "helm.sh/hook" "test" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded") $v.podAnnotations | toYaml | nindent 4 }}
spec:
  {{- include "db2stream.pod" . | nindent 2 }}
  restartPolicy: Never
  containers:
    - name: ready
      {{- include "db2stream.container" . | nindent 6 }}
      command: [curl]
      args:
        - --fail-with-body
        - --no-progress-meter
        - --max-time
        - "10"
        - --retry
        - "5"
        - --retry-all-errors
        - http://{{ include "db2stream.fullname" . }}:{{ int $v.monitoring.port }}/readyz
    {{- if include "db2stream.connectorFiles" . | fromJsonArray }}
    - name: doctor
      {{- include "db2stream.program" (dict "root" . "subcommand" "doctor") | nindent 6 }}
    {{- end }}
