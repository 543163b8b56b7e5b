{{- $claim := (.Values.cache).claim | default dict }}
{{- if $claim.enabled }}
{{- if .Values.cache.volume }}{{ fail "give cache.claim or cache.volume, not both" }}{{ end }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ include "pixmill.name" . }}-cache
  labels: {{- include "pixmill.labels" . | nindent 4 }}
spec:
  accessModes: [{{ $claim.accessMode | default "ReadWriteMany" }}]
  {{- with $claim.storageClassName }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ $claim.size | default "2Gi" | quote }}}
{{- end }}
