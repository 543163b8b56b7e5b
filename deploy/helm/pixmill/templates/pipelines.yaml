{{- with .Values.pipelines.files }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "pixmill.name" $ }}-pipelines
  labels: {{- include "pixmill.labels" $ | nindent 4 }}
data: {{- toYaml . | nindent 2 }}
{{- end }}
