image:
  # Where you pushed the image that deploy/Dockerfile builds.
  repository: pixmill
  # Empty means VERSION-gpu, or VERSION-cpu where gpu.vendor is none.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

gpu:
  # nvidia, amd, intel, or none for the CPU. amd and intel need an image with their driver.
  vendor: nvidia
  count: 1
  # In place of the vendor's usual resource, such as nvidia.com/mig-1g.10gb or gpu.intel.com/xe.
  resource: ""
  # Where the node's default runtime does not mount the driver, such as nvidia.
  runtimeClassName: ""
  # The nodes' ids of the groups render and video, where those own the device files.
  groups: []

# Without autoscaling.
replicas: 2

# The daemon sizes its queue from the memory limit.
resources:
  requests: {cpu: 4, memory: 6Gi}
  limits: {memory: 6Gi}

# The daemon's flags, without their dashes.
flags:
  log-format: json
  # Clients ask DNS again only when a connection ends. This is how they find new replicas.
  max-connection-seconds: 60

# A stopping pod serves on for drainSeconds, while clients learn that it is going, and then has
# graceSeconds to finish what it accepted.
drainSeconds: 10
graceSeconds: 30
# How long a pod may take to compile its pipelines.
startupSeconds: 600

# Either of these replaces the image's pipelines.
pipelines:
  # File name to JSON text, as in --set-file 'pipelines.files.faces\.json=faces.json'.
  files: {}
  # Any volume, which suits .npy constants: {persistentVolumeClaim: {claimName: pipelines}}.
  volume: {}

# Names of Secrets that you made.
secrets:
  # Key `tokens`: bearer tokens, one per line.
  tokens: ""
  # Keys tls.crt and tls.key.
  tls: ""
  # Key ca.crt: with it, clients need a certificate that it signed.
  clientCa: ""

service:
  # Of the Service NAME. NAME-headless, for clients that balance, is always there.
  type: ClusterIP
  annotations: {}

# Also run the pipelines over HTTP, through the Service NAME-http. The secrets guard it too.
http:
  enabled: false
  service:
    type: ClusterIP
    port: 8080
    annotations: {}

disruptionBudget:
  enabled: true
  maxUnavailable: 1

# A new pod needs a free GPU. With none to spare, set maxSurge: 0 and maxUnavailable: 1.
rollingUpdate: {maxSurge: 1, maxUnavailable: 0}

# These need the Prometheus Operator.
monitoring:
  serviceMonitor: false
  interval: 15s
  # What your Prometheus selects ServiceMonitors and PrometheusRules by.
  labels: {}
  # --set-file monitoring.alerts=deploy/prometheus/alerts.yml
  alerts: ""
  # --set-file monitoring.dashboard=deploy/grafana/dashboards/pixmill.json, for Grafana's sidecar.
  dashboard: ""

# Needs prometheus-adapter, with deploy/helm/prometheus-adapter.yaml.
autoscaling:
  enabled: false
  minReplicas: 2
  maxReplicas: 8
  # The mean time that a request should wait for a core or a device.
  queueMilliseconds: 20

podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
