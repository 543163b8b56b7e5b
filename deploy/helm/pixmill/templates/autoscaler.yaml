{{- if .Values.autoscaling.enabled }}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: {{ include "pixmill.name" . }}
  labels: {{- include "pixmill.labels" . | nindent 4 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ include "pixmill.name" . }}}
  minReplicas: {{ .Values.autoscaling.minReplicas }}
  maxReplicas: {{ .Values.autoscaling.maxReplicas }}
  metrics:
    - type: Pods
      pods:
        metric: {name: pixmill_queue_seconds}
        target: {type: AverageValue, averageValue: {{ int64 .Values.autoscaling.queueMilliseconds }}m}
  # Waiting is near zero below capacity and soars above it, so its ratio to the target says which
  # way to go but not how far. Hence small steps.
  behavior:
    scaleUp:
      stabilizationWindowSeconds: 30
      policies:
        - {type: Pods, value: 1, periodSeconds: 120}
        - {type: Percent, value: 50, periodSeconds: 120}
    scaleDown:
      stabilizationWindowSeconds: 600
      policies:
        - {type: Pods, value: 1, periodSeconds: 300}
{{- end }}
