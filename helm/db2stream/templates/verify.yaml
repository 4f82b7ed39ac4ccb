{{- $v := .Values -}}
{{- $verify := $v.verify -}}
{{- if ($verify).enabled -}}
{{- if not (include "db2stream.connectorFiles" . | fromJsonArray) -}}
  {{- fail "verify.enabled needs a connector under connectors, connectorSecrets or connectorConfigMaps" -}}
{{- end -}}
{{- $options := ternary (list "--repair") list $verify.repair -}}
{{- with $verify.tables }}{{ $options = append $options (print "--tables=" (join "," .)) }}{{ end -}}
{{- $metadata := include "db2stream.metadata" (dict "root" .) | fromYaml -}}
{{- /* A CronJob's name has at most 52 characters. */ -}}
{{- $name := $metadata.name -}}
{{- if gt (len $name) 45 }}{{ $name = printf "%s-%s" (trunc 36 $name) (sha256sum $name | trunc 8) }}{{ end -}}
apiVersion: batch/v1
kind: CronJob
metadata:
  {{- set $metadata "name" (print $name "-verify") | toYaml | nindent 2 }}
spec:
  schedule: {{ quote $verify.schedule }}
  {{- with $verify.timeZone }}
  timeZone: {{ quote . }}
  {{- end }}
  concurrencyPolicy: Forbid
  {{- /* A run that was missed is not made up for in working hours. */}}
  startingDeadlineSeconds: 3600
  jobTemplate:
    spec:
      {{- /* A second try would read every table again, to find the same differences. */}}
      backoffLimit: 0
      activeDeadlineSeconds: {{ int $verify.activeDeadlineSeconds }}
      template:
        metadata:
          labels:
            {{- merge (dict "app.kubernetes.io/component" "verify") (include "db2stream.releaseLabels" . | fromYaml) ($verify.podLabels | default dict) $v.podLabels | toYaml | nindent 12 }}
          annotations:
            {{- merge (dict) ($verify.podAnnotations | default dict) $v.podAnnotations | toYaml | nindent 12 }}
        spec:
          {{- include "db2stream.pod" . | nindent 10 }}
          restartPolicy: Never
          containers:
            - name: verify
              {{- include "db2stream.program" (dict "root" . "subcommand" "verify" "options" (concat $options $verify.extraArgs)) | nindent 14 }}
{{- end }}
