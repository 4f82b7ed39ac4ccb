{{/* The value for which the hook's pod might never start or end, or nothing. */}}
{{- define "db2stream.validationObstacle" -}}
{{- $v := .Values -}}
{{- $found := list -}}
{{- /* Any of these may ask for a sidecar. The hook turns off Istio's and Linkerd's. */ -}}
{{- range $key, $_ := omit ($v.podAnnotations | default dict) "linkerd.io/inject" "sidecar.istio.io/inject" -}}
  {{- if not (regexMatch `^(prometheus\.io|checksum)/` $key) }}{{ $found = append $found "podAnnotations" }}{{ end -}}
{{- end -}}
{{- range $key, $_ := omit ($v.podLabels | default dict) "sidecar.istio.io/inject" -}}
  {{- if regexMatch `(?i)inject|sidecar` $key }}{{ $found = append $found "podLabels" }}{{ end -}}
{{- end -}}
{{- /* A worker on another node may hold a volume of any other kind. */ -}}
{{- range $v.extraVolumes -}}
  {{- if omit . "name" "configMap" "secret" "projected" "downwardAPI" "emptyDir" }}{{ $found = append $found "extraVolumes" }}{{ end -}}
{{- end -}}
{{- if include "db2stream.mountsDriver" . }}{{ $found = append $found "extraVolumeMounts" }}{{ end -}}
{{- if $v.extraInitContainers }}{{ $found = append $found "extraInitContainers" }}{{ end -}}
{{- /* They are made after the hook, which may need one of them. */ -}}
{{- if $v.extraObjects }}{{ $found = append $found "extraObjects" }}{{ end -}}
{{- $found | uniq | join ", " -}}
{{- end }}

{{/* Not empty if one of the user's mounts names a volume of the driver. */}}
{{- define "db2stream.mountsDriver" -}}
{{- range .Values.extraVolumeMounts }}{{ if has .name (list "driver" "driver-source") }}true{{ end }}{{ end -}}
{{- end }}
