# pixmill beside a model, on the same GPU: batches go straight into the model's CUDA memory.
# Needs Kubernetes 1.34 and NVIDIA's DRA driver. A device plugin cannot give two containers one GPU.
# Replace both images.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: one-gpu
spec:
  spec:
    devices:
      requests:
        - {name: gpu, exactly: {deviceClassName: gpu.nvidia.com}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: model
spec:
  selector:
    matchLabels: {app: model}
  template:
    metadata:
      labels: {app: model}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # One user for both containers, since the sockets and shared memory are their owner's alone.
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      resourceClaims:
        - {name: gpu, resourceClaimTemplateName: one-gpu}
      initContainers:
        # As a sidecar it is ready before the model starts, and stops after it.
        - name: pixmill
          restartPolicy: Always
          image: registry.example/pixmill:0.1.0-gpu
          args:
            - --listen=unix:/run/pixmill/grpc.sock
            - --metrics-listen=0.0.0.0:9464
            - --allow-shared-memory
            # Otherwise it may grow to 80% of the GPU.
            - --max-device-bytes=4GiB
            # Regions count here, so it must hold the batches that the model keeps and prefetches.
            - --max-region-bytes=8GiB
            - --strict-pipelines
            - --log-format=json
          ports:
            - {name: metrics, containerPort: 9464}
          startupProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            claims: [{name: gpu}]
            requests: {cpu: 4, memory: 6Gi}
            limits: {memory: 6Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: sockets, mountPath: /run/pixmill}
            - {name: shared-memory, mountPath: /dev/shm}
            - {name: cache, mountPath: /var/cache/pixmill}
      containers:
        - name: model
          image: registry.example/model:1
          env:
            - {name: PIXMILL_ADDRESS, value: "unix:/run/pixmill/grpc.sock"}
          resources:
            claims: [{name: gpu}]
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: sockets, mountPath: /run/pixmill}
            - {name: shared-memory, mountPath: /dev/shm}
      volumes:
        - {name: sockets, emptyDir: {}}
        # A pod's own /dev/shm has only 64 MiB.
        - {name: shared-memory, emptyDir: {medium: Memory}}
        # A persistent volume here spares each new pod the compiling of kernels.
        - {name: cache, emptyDir: {}}
