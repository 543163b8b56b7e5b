image:
  # Where you pushed the image that deploy/Dockerfile builds.
  repository: pixmill
  # Empty means VERSION-gpu, or VERSION-cpu where gpu.vendor is none.
  tag: ""
  # sha256:..., in place of the tag.
  digest: ""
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

# The daemon's flags, without their dashes. The ports, probes and Services follow listen,
# metrics-listen and, with http.enabled, http-listen.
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

pipelines:
  # A pod with a broken pipeline exits, so a rollout stops there and the old pods serve on.
  strict: true
  # Either of the next two replaces the image's pipelines.
  # File name to JSON text, as in --set-file 'pipelines.files.faces\.json=faces.json'.
  files: {}
  # Any volume, which suits .npy constants: {persistentVolumeClaim: {claimName: pipelines}}.
  volume: {}

# Compiled kernels. With neither of these, each new pod compiles them again. Pods may share the
# volume. The daemon runs what it finds there, so let nothing else write to it.
cache:
  # Makes a claim that all pods mount. ReadWriteOnce will do only if they are all on one node.
  claim:
    enabled: false
    accessMode: ReadWriteMany
    storageClassName: ""
    size: 2Gi
  # Or any volume that user 10001 can write to: {persistentVolumeClaim: {claimName: kernels}}.
  volume: {}

# Names of Secrets that you made.
secrets:
  # Key `tokens`: bearer tokens, one a line as TOKEN or TOKEN name=NAME.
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

# Lets in only the peers below, and lets nothing out. An empty list of peers means the namespace.
networkPolicy:
  enabled: false
  # Who may call gRPC and HTTP: [{podSelector: {matchLabels: {app: web}}}].
  clients: []
  # Who may read the metrics: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}}].
  monitoring: []
  # Egress rules. The daemon needs none, but a service mesh's proxy does.
  egress: []

# The daemon never calls Kubernetes. An account is for volumes or meshes that need an identity.
serviceAccount:
  create: false
  # By default the release's name if it is created, and else the namespace's default account.
  name: ""
  annotations: {}
  automountToken: false

# Fields that replace the chart's own: user, group and fsGroup 10001, not root, and the default
# seccomp profile. null removes one, as OpenShift needs for the three ids.
podSecurityContext: {}

# As in a container's and a pod's spec. Flags take precedence over PIXMILL_* variables.
env: []
envFrom: []
extraVolumes: []
extraVolumeMounts: []

podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
