{{- $v := .Values -}}
{{- if ($v.demo).enabled -}}
{{- $metadata := include "db2stream.metadata" (dict "root" . "suffix" "-db2") -}}
{{- $release := include "db2stream.releaseLabels" . | fromYaml -}}
{{- $labels := merge (dict "app.kubernetes.io/component" "simulator") $release -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- $metadata | nindent 2 }}
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {{ toJson $labels }}
  template:
    metadata:
      labels: {{ toJson $labels }}
    spec:
      {{- include "db2stream.podBasics" . | nindent 6 }}
      volumes:
        - {name: scratch, emptyDir: {sizeLimit: 1Gi}}
      containers:
        - name: simulator
          image: {{ $v.demo.image | default (printf "%s:%s-simulator" $v.image.repository .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ $v.image.pullPolicy }}
          args: ["--address=$(POD_IP)"]
          env:
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
          ports:
            - {name: db2, containerPort: 50000}
          readinessProbe:
            tcpSocket: {port: db2}
          securityContext:
            {{- toYaml $v.securityContext | nindent 12 }}
          resources:
            requests: {cpu: 10m, memory: 64Mi}
            limits: {memory: 512Mi}
          volumeMounts:
            - {name: scratch, mountPath: /tmp}
---
apiVersion: v1
kind: Service
metadata:
  {{- $metadata | nindent 2 }}
spec:
  selector: {{ toJson $labels }}
  ports:
    - {name: db2, port: 50000, targetPort: db2}
---
apiVersion: v1
kind: Secret
metadata:
  {{- $metadata | nindent 2 }}
stringData:
  {{- /* The simulator's default, which anybody can look up: hence the policy below. */}}
  password: example
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- $metadata | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{ toJson $labels }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 50000}]
      from:
        - podSelector: {matchLabels: {{ toJson $release }}}
{{- end }}
