{{- $labels := merge (include "pixmill.labels" . | fromYaml) .Values.monitoring.labels }}
{{- if .Values.monitoring.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "pixmill.name" . }}
  labels: {{- toYaml $labels | nindent 4 }}
spec:
  # Makes job="pixmill", which the alerts and the dashboard look for.
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "pixmill.selector" . | nindent 6 }}
      app.kubernetes.io/component: headless
  endpoints:
    - {port: metrics, path: /metrics, interval: {{ quote .Values.monitoring.interval }}}
{{- end }}
{{- with .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "pixmill.name" $ }}
  labels: {{- toYaml $labels | nindent 4 }}
spec:
  groups: {{- required "monitoring.alerts must be the text of a rule file; use --set-file" (fromYaml .).groups | toYaml | nindent 4 }}
{{- end }}
{{- with .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "pixmill.name" $ }}-dashboard
  labels:
    {{- include "pixmill.labels" $ | nindent 4 }}
    grafana_dashboard: "1"
data:
  pixmill.json: {{ toJson . }}
{{- end }}
