# One address. It balances connections, not requests.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "pixmill.name" . }}
  labels: {{- include "pixmill.labels" . | nindent 4 }}
  {{- with .Values.service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "pixmill.selector" . | nindent 4 }}
  ports:
    - {name: grpc, port: {{ include "pixmill.port" (list . "listen") }}, targetPort: grpc}
---
# Every ready pod's address, for clients that balance and for Prometheus.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "pixmill.name" . }}-headless
  labels:
    {{- include "pixmill.labels" . | nindent 4 }}
    app.kubernetes.io/component: headless
spec:
  clusterIP: None
  selector: {{- include "pixmill.selector" . | nindent 4 }}
  ports:
    - {name: grpc, port: {{ include "pixmill.port" (list . "listen") }}, targetPort: grpc}
    - {name: metrics, port: {{ include "pixmill.port" (list . "metrics-listen") }}, targetPort: metrics}
{{- if (.Values.http).enabled }}
{{- $scheme := empty .Values.secrets.tls | ternary "http" "https" }}
---
# Apart from gRPC's, so that an Ingress or a load balancer can expose HTTP alone.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "pixmill.name" . }}-http
  labels: {{- include "pixmill.labels" . | nindent 4 }}
  {{- with .Values.http.service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.http.service.type }}
  selector: {{- include "pixmill.selector" . | nindent 4 }}
  ports:
    - {name: {{ $scheme }}, appProtocol: {{ $scheme }}, port: {{ .Values.http.service.port }}, targetPort: http}
{{- end }}
