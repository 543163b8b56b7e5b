{{- $gpu := include "pixmill.gpuResource" . }}
{{- $secrets := dict "tokens" .Values.secrets.tokens "tls" .Values.secrets.tls "client-ca" .Values.secrets.clientCa }}
{{- if and .Values.pipelines.files .Values.pipelines.volume }}
{{- fail "give pipelines.files or pipelines.volume, not both" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "pixmill.name" . }}
  labels: {{- include "pixmill.labels" . | nindent 4 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  progressDeadlineSeconds: {{ add .Values.startupSeconds 300 }}
  strategy:
    rollingUpdate: {{- toYaml .Values.rollingUpdate | nindent 6 }}
  selector:
    matchLabels: {{- include "pixmill.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "pixmill.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        # The daemon reads pipelines when it starts, so a change to them must replace the pods.
        checksum/pipelines: {{ toJson .Values.pipelines.files | sha256sum | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      automountServiceAccountToken: {{ (.Values.serviceAccount).automountToken | default false }}
      # A Service named pixmill would set variables PIXMILL_*, which is where the daemon reads flags.
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ add .Values.drainSeconds .Values.graceSeconds 10 }}
      {{- with include "pixmill.serviceAccount" . }}
      serviceAccountName: {{ quote . }}
      {{- end }}
      {{- /* Not in values.yaml, so that an upgrade with --reuse-values has them too. */}}
      {{- $security := dict "runAsNonRoot" true "runAsUser" 10001 "runAsGroup" 10001 "fsGroup" 10001 "fsGroupChangePolicy" "OnRootMismatch" "seccompProfile" (dict "type" "RuntimeDefault") }}
      {{- with .Values.gpu.groups }}{{ $_ := set $security "supplementalGroups" . }}{{ end }}
      {{- range $name, $value := .Values.podSecurityContext }}
      {{- if kindIs "invalid" $value }}{{ $_ := unset $security $name }}{{ else }}{{ $_ := set $security $name $value }}{{ end }}
      {{- end }}
      securityContext: {{ toJson $security }}
      containers:
        - name: pixmill
          image: {{ include "pixmill.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: {{- include "pixmill.args" . | trim | nindent 12 }}
          {{- with .Values.env }}
          env: {{- toYaml . | nindent 12 }}
          {{- end }}
          {{- with .Values.envFrom }}
          envFrom: {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: grpc, containerPort: {{ include "pixmill.port" (list . "listen") }}}
            - {name: metrics, containerPort: {{ include "pixmill.port" (list . "metrics-listen") }}}
            {{- if (.Values.http).enabled }}
            - {name: http, containerPort: {{ include "pixmill.port" (list . "http-listen") }}}
            {{- end }}
          startupProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: {{ div .Values.startupSeconds 2 }}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 2
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          {{- $resources := deepCopy (.Values.resources | default dict) }}
          {{- if $gpu }}
          {{- $resources = merge $resources (dict "limits" (dict $gpu .Values.gpu.count)) }}
          {{- end }}
          resources: {{- toYaml $resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: cache, mountPath: /var/cache/pixmill}
            {{- if or .Values.pipelines.files .Values.pipelines.volume }}
            - {name: pipelines, mountPath: /etc/pixmill/pipelines, readOnly: true}
            {{- end }}
            {{- range $name, $secret := $secrets }}
            {{- if $secret }}
            - {name: {{ $name }}, mountPath: /etc/pixmill/{{ $name }}, readOnly: true}
            {{- end }}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: cache
          {{- if ((.Values.cache).claim).enabled }}
          persistentVolumeClaim: {claimName: {{ include "pixmill.name" . }}-cache}
          {{- else }}
          {{- (.Values.cache).volume | default (dict "emptyDir" dict) | toYaml | nindent 10 }}
          {{- end }}
        {{- if .Values.pipelines.files }}
        - name: pipelines
          configMap: {name: {{ include "pixmill.name" . }}-pipelines}
        {{- else if .Values.pipelines.volume }}
        - name: pipelines
          {{- toYaml .Values.pipelines.volume | nindent 10 }}
        {{- end }}
        {{- range $name, $secret := $secrets }}
        {{- if $secret }}
        - name: {{ $name }}
          secret: {secretName: {{ quote $secret }}, defaultMode: 288} # 0440
        {{- end }}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "pixmill.selector" . | nindent 14 }}
      {{- $tolerations := .Values.tolerations | default list }}
      {{- if $gpu }}
      {{- /* Nodes with a GPU are often tainted with its vendor's resource, even where they offer a slice. */}}
      {{- $whole := include "pixmill.gpuResource" (dict "Values" (dict "gpu" (pick .Values.gpu "vendor"))) }}
      {{- $tolerations = append $tolerations (dict "key" $whole "operator" "Exists" "effect" "NoSchedule") }}
      {{- end }}
      {{- with $tolerations }}
      tolerations: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- with .Values.gpu.runtimeClassName }}
      runtimeClassName: {{ quote . }}
      {{- end }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- with .Values.nodeSelector }}
      nodeSelector: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.affinity }}
      affinity: {{- toYaml . | nindent 8 }}
      {{- end }}
