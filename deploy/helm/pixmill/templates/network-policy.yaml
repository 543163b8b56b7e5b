{{- if (.Values.networkPolicy).enabled }}
{{- /* An empty `from` would let everything in. */}}
{{- $namespace := list (dict "podSelector" dict) }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "pixmill.name" . }}
  labels: {{- include "pixmill.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "pixmill.selector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - from: {{ .Values.networkPolicy.clients | default $namespace | toJson }}
      ports:
        - {port: grpc, protocol: TCP}
        {{- if (.Values.http).enabled }}
        - {port: http, protocol: TCP}
        {{- end }}
    - from: {{ .Values.networkPolicy.monitoring | default $namespace | toJson }}
      ports:
        - {port: metrics, protocol: TCP}
  egress: {{ .Values.networkPolicy.egress | default list | toJson }}
{{- end }}
