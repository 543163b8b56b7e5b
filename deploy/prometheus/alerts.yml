# The daemons must be scraped as job="pixmill". The thresholds for time suit the photo pipeline.
groups:
  - name: pixmill
    rules:
      - alert: PixmillDown
        expr: absent(up{job="pixmill"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No pixmill replica answers.
          action: Read a replica's last log line, which says why it stopped or cannot start.

      - alert: PixmillReplicaDown
        expr: up{job="pixmill"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer."
          action: Read its log, and check that --metrics-listen is an address that Prometheus can reach.

      - alert: PixmillDeviceUnhealthy
        expr: pixmill_device_healthy == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Device {{ $labels.device }} of {{ $labels.instance }} is lost and not rebuilt."
          action: Look for the driver's errors in dmesg, then restart the daemon or take the machine out.

      - alert: PixmillDeviceKeepsFailing
        expr: increase(pixmill_device_losses_total[30m]) > 2
        labels: {severity: warning}
        annotations:
          summary: "Device {{ $labels.device }} of {{ $labels.instance }} was lost several times in 30 minutes."
          action: On one machine, suspect its GPU or driver; on many, find the request in the log and stop its client.

      - alert: PixmillServerErrors
        expr: |
          sum without (code) (rate(pixmill_requests_total{code=~"INTERNAL|UNKNOWN|UNAVAILABLE|DATA_LOSS"}[5m]))
            / sum without (code) (rate(pixmill_requests_total[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} fails {{ $value | humanizePercentage }} of its requests."
          action: Read its log for the kernel or device at fault; roll back if this began with a new version or driver.

      # A client that times out by itself, as over HTTP or on a stream, is seen to cancel.
      - alert: PixmillTimeouts
        expr: |
          sum without (code) (rate(pixmill_requests_total{code=~"DEADLINE_EXCEEDED|CANCELLED"}[5m]))
            / sum without (code) (rate(pixmill_requests_total[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Clients give up on {{ $value | humanizePercentage }} of their requests to {{ $labels.instance }}."
          action: The log says in which stage they were. See on the dashboard whose work fills the device or the codecs.

      - alert: PixmillPipelineFails
        expr: |
          sum without (code, instance, pod) (rate(pixmill_pipeline_requests_total{code!="OK", pipeline!~"[(].*"}[5m]))
            / sum without (code, instance, pod) (rate(pixmill_pipeline_requests_total[5m])) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The pipeline {{ $labels.pipeline }} fails {{ $value | humanizePercentage }} of its requests."
          action: Search the log for its name; roll back if this began with a change to it or to its client.

      - alert: PixmillRequestsTooLarge
        expr: increase(pixmill_oversized_requests_total[15m]) > 10
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refuses {{ $labels.protocol }} requests for their size."
          action: The log names the client. Have it send less at a time, or raise --max-request-bytes.

      - alert: PixmillRestarts
        expr: changes(process_start_time_seconds{job="pixmill"}[30m]) > 2
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has restarted several times in 30 minutes."
          action: Read the end of its former log. If that says nothing, it was killed, most likely for its memory.

      # gRPC gives a message that is too large the same code. Older daemons do not count those.
      - alert: PixmillSheddingLoad
        expr: |
          (sum without (code) (rate(pixmill_requests_total{code="RESOURCE_EXHAUSTED"}[5m]))
            - (sum without (protocol) (rate(pixmill_oversized_requests_total{protocol="grpc"}[5m]))
              or 0 * sum without (code) (rate(pixmill_requests_total[5m]))))
            / sum without (code) (rate(pixmill_requests_total[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is full, and refuses {{ $value | humanizePercentage }} of its requests."
          action: Add replicas; if it refuses only bursts and has memory to spare, raise --max-queued-bytes.

      - alert: PixmillSlow
        expr: histogram_quantile(0.99, rate(pixmill_request_duration_seconds_bucket[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The 99th percentile of {{ $labels.instance }} is {{ $value | humanizeDuration }}."
          action: See on the dashboard whose work it is, and the longest stage; decode and encode want cores, kernels want devices.

      - alert: PixmillRequestsWait
        expr: |
          sum without (stage) (rate(pixmill_stage_duration_seconds_sum{stage=~"queue|host_queue"}[5m]))
            / rate(pixmill_request_duration_seconds_count[5m]) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Requests wait {{ $value | humanizeDuration }} on average in {{ $labels.instance }}."
          action: Add replicas, or raise the autoscaler's maximum; if others are idle, check the clients' balancing.

      - alert: PixmillHeldMemoryNearLimit
        expr: pixmill_held_bytes / pixmill_held_limit_bytes > 0.9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Held tensors fill {{ $value | humanizePercentage }} of their limit on device {{ $labels.device }} of {{ $labels.instance }}."
          action: Find the client that does not release its handles, lower --idle-seconds, or raise --max-held-bytes.

      - alert: PixmillKernelBuildFailed
        expr: increase(pixmill_program_builds_total{outcome="failed"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "A kernel did not build on {{ $labels.instance }}."
          action: Read the compiler's message in the log, and check that the cache folder is writable and executable.

      - alert: PixmillPipelineBroken
        expr: pixmill_pipelines{state="broken"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has pipeline files that do not load."
          action: Fix the file that the log names and send SIGHUP; its last good version serves only until a restart.
