{{- $validation := .Values.validation | default dict -}}
{{- $mode := toString $validation.enabled -}}
{{- /* Argo CD renders each sync as an install, and runs a hook even before the first, when no Secret may exist yet. */ -}}
{{- if or (eq $mode "true") (and (eq $mode "auto") .Release.IsUpgrade (not (include "db2stream.validationObstacle" .))) -}}
{{- /* A hook runs before the release's objects are changed. So it has its own copy of the files, and does without the demo's Secret. */ -}}
{{- $v := set (deepCopy .Values) "demo" dict -}}
{{- /* It needs no driver, but the user's own containers and mounts may name the driver's volumes. */ -}}
{{- if not (or $v.extraInitContainers (include "db2stream.mountsDriver" .)) }}{{ $_ := set $v "driver" (dict "inImage" true) }}{{ end -}}
{{- /* Not the flag, which an image of an earlier release would refuse. */ -}}
{{- $_ := set $v "env" (prepend ($v.env | default list) (dict "name" "DB2STREAM_VALIDATE_FOR_RUN" "value" "true")) -}}
{{- $root := dict "Values" $v "Release" .Release "Chart" .Chart "configSuffix" "-validate" -}}
{{- $hook := dict "helm.sh/hook" "pre-upgrade" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "db2stream.metadata" (dict "root" . "suffix" "-validate") | nindent 2 }}
  annotations:
    {{- merge (dict "helm.sh/hook-weight" "-1") $hook | toYaml | nindent 4 }}
data:
  {{- include "db2stream.files" $root | fromJson | toYaml | nindent 2 }}
---
apiVersion: v1
kind: Pod
metadata:
  {{- /* A service mesh's proxy would keep the pod from ending. */}}
  {{- $labels := merge (dict "app.kubernetes.io/component" "validate" "sidecar.istio.io/inject" "false") ($validation.podLabels | default dict) $v.podLabels }}
  {{- include "db2stream.metadata" (dict "root" . "suffix" "-validate" "labels" $labels) | nindent 2 }}
  annotations:
    {{- merge (dict "helm.sh/hook-output-log-policy" "hook-failed" "linkerd.io/inject" "disabled") $hook ($validation.podAnnotations | default dict) $v.podAnnotations | toYaml | nindent 4 }}
spec:
  {{- include "db2stream.pod" $root | nindent 2 }}
  restartPolicy: Never
  activeDeadlineSeconds: {{ $validation.activeDeadlineSeconds | default 240 | int }}
  containers:
    - name: validate
      {{- include "db2stream.program" (dict "root" $root "subcommand" "validate") | nindent 6 }}
{{- end }}
