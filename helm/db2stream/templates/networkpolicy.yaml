{{- $policy := .Values.networkPolicy -}}
{{- if $policy.enabled -}}
{{- $own := dict "podSelector" (dict "matchLabels" (include "db2stream.releaseLabels" . | fromYaml)) -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "db2stream.metadata" (dict "root" .) | nindent 2 }}
spec:
  {{- toYaml $own | nindent 2 }}
  policyTypes: [Ingress{{ if $policy.egress }}, Egress{{ end }}]
  ingress:
    - ports: [{port: {{ int .Values.monitoring.port }}}]
      from:
        {{- prepend $policy.monitoringFrom $own | toYaml | nindent 8 }}
    {{- /* A rule without peers would admit everybody. */}}
    {{- if and .Values.api.expose $policy.apiFrom }}
    - ports: [{port: {{ int .Values.api.port }}}]
      from:
        {{- toYaml $policy.apiFrom | nindent 8 }}
    {{- end }}
  {{- if $policy.egress }}
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    - ports: [{port: {{ int .Values.monitoring.port }}}{{ if (.Values.demo).enabled }}, {port: 50000}{{ end }}]
      to:
        {{- list $own | toYaml | nindent 8 }}
    {{- toYaml $policy.egress | nindent 4 }}
  {{- end }}
{{- end }}
