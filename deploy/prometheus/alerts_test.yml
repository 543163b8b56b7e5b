# promtool test rules alerts_test.yml. In each test instance a is at fault and b is just short of it.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: one replica stops, then the other
    interval: 1m
    input_series:
      - {series: 'up{job="pixmill", instance="a"}', values: 1 0x20}
      - {series: 'up{job="pixmill", instance="b"}', values: 1x10 0x10}
      - {series: 'up{job="other", instance="c"}', values: 0x10 1x10}
    promql_expr_test:
      - {expr: &firing 'count by (alertname, instance) (ALERTS{alertstate="firing"})', eval_time: 4m}
      - expr: *firing
        eval_time: 10m
        exp_samples: [{labels: '{alertname="PixmillReplicaDown", instance="a"}', value: 1}]
      - expr: *firing
        eval_time: 14m
        exp_samples:
          - {labels: '{alertname="PixmillReplicaDown", instance="a"}', value: 1}
          - {labels: '{alertname="PixmillDown"}', value: 1}

  - name: no replica is even listed
    interval: 1m
    promql_expr_test:
      - expr: *firing
        eval_time: 3m
        exp_samples: [{labels: '{alertname="PixmillDown"}', value: 1}]

  - name: an idle replica raises nothing
    interval: 1m
    input_series:
      - &up {series: 'up{job="pixmill", instance="a"}', values: 1x40}
      - {series: 'pixmill_requests_total{instance="a", code="OK"}', values: 9x20}
      - {series: 'pixmill_requests_total{instance="a", code="INTERNAL"}', values: 9x20}
      - {series: 'pixmill_requests_total{instance="a", code="RESOURCE_EXHAUSTED"}', values: 9x20}
      - {series: 'pixmill_request_duration_seconds_count{instance="a"}', values: 27x20}
      - {series: 'pixmill_stage_duration_seconds_sum{instance="a", stage="queue"}', values: 99x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 20m}

  - name: a device stays lost
    interval: 1m
    input_series:
      - *up
      - {series: 'pixmill_device_healthy{instance="a", device="0"}', values: 1 0 0 0}
      - {series: 'pixmill_device_healthy{instance="b", device="0"}', values: 1 0 1 0}
    promql_expr_test:
      - expr: *firing
        eval_time: 3m
        exp_samples: [{labels: '{alertname="PixmillDeviceUnhealthy", instance="a"}', value: 1}]

  - name: a device is lost again and again
    interval: 1m
    input_series:
      - *up
      - {series: 'pixmill_device_losses_total{instance="a", device="0"}', values: 0x15 1x5 2x5 3x10}
      - {series: 'pixmill_device_losses_total{instance="b", device="0"}', values: 0x15 1x22}
    promql_expr_test:
      - expr: *firing
        eval_time: 35m
        exp_samples: [{labels: '{alertname="PixmillDeviceKeepsFailing", instance="a"}', value: 1}]

  - name: the daemon's errors count, and the clients' do not
    interval: 1m
    input_series:
      - *up
      - {series: 'pixmill_requests_total{instance="a", code="OK"}', values: 0+980x20}
      - {series: 'pixmill_requests_total{instance="a", code="INTERNAL"}', values: 0+10x20}
      - {series: 'pixmill_requests_total{instance="a", code="UNAVAILABLE"}', values: 0+10x20}
      - {series: 'pixmill_requests_total{instance="b", code="OK"}', values: 0+500x20}
      - {series: 'pixmill_requests_total{instance="b", code="INTERNAL"}', values: 0+9x20}
      - {series: 'pixmill_requests_total{instance="b", code="INVALID_ARGUMENT"}', values: 0+491x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 15m
        exp_samples: [{labels: '{alertname="PixmillServerErrors", instance="a"}', value: 1}]

  - name: a replica is full
    interval: 1m
    input_series:
      - *up
      - {series: 'pixmill_requests_total{instance="a", code="OK"}', values: 0+90x20}
      - {series: 'pixmill_requests_total{instance="a", code="RESOURCE_EXHAUSTED"}', values: 0+10x20}
      - {series: 'pixmill_requests_total{instance="b", code="OK"}', values: 0+96x20}
      - {series: 'pixmill_requests_total{instance="b", code="RESOURCE_EXHAUSTED"}', values: 0+4x20}
    alert_rule_test:
      - {alertname: PixmillSheddingLoad, eval_time: 8m}
      - alertname: PixmillSheddingLoad
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: a is full, and refuses 10% of its requests.
              action: Add replicas; if it refuses only bursts and has memory to spare, raise --max-queued-bytes.

  - name: the slowest requests take over a second
    interval: 1m
    input_series:
      - *up
      - {series: 'pixmill_request_duration_seconds_bucket{instance="a", le="1"}', values: 0+980x20}
      - {series: 'pixmill_request_duration_seconds_bucket{instance="a", le="2.5"}', values: 0+1000x20}
      - {series: 'pixmill_request_duration_seconds_bucket{instance="a", le="+Inf"}', values: 0+1000x20}
      - {series: 'pixmill_request_duration_seconds_bucket{instance="b", le="1"}', values: 0+995x20}
      - {series: 'pixmill_request_duration_seconds_bucket{instance="b", le="2.5"}', values: 0+1000x20}
      - {series: 'pixmill_request_duration_seconds_bucket{instance="b", le="+Inf"}', values: 0+1000x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 15m
        exp_samples: [{labels: '{alertname="PixmillSlow", instance="a"}', value: 1}]

  - name: waiting for a core and for a device add up, and working does not count
    interval: 1m
    input_series:
      - *up
      - {series: 'pixmill_request_duration_seconds_count{instance="a"}', values: 0+100x20}
      - {series: 'pixmill_stage_duration_seconds_sum{instance="a", stage="queue"}', values: 0+6x20}
      - {series: 'pixmill_stage_duration_seconds_sum{instance="a", stage="host_queue"}', values: 0+6x20}
      - {series: 'pixmill_request_duration_seconds_count{instance="b"}', values: 0+100x20}
      - {series: 'pixmill_stage_duration_seconds_sum{instance="b", stage="queue"}', values: 0+9x20}
      - {series: 'pixmill_stage_duration_seconds_sum{instance="b", stage="kernels"}', values: 0+50x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 15m
        exp_samples: [{labels: '{alertname="PixmillRequestsWait", instance="a"}', value: 1}]

  - name: held tensors near their limit
    interval: 1m
    input_series:
      - *up
      - {series: 'pixmill_held_bytes{instance="a", device="0"}', values: 95x20}
      - {series: 'pixmill_held_limit_bytes{instance="a", device="0"}', values: 100x20}
      - {series: 'pixmill_held_bytes{instance="b", device="0"}', values: 170x20}
      - {series: 'pixmill_held_limit_bytes{instance="b", device="0"}', values: 200x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 15m
        exp_samples: [{labels: '{alertname="PixmillHeldMemoryNearLimit", instance="a"}', value: 1}]

  - name: a failed build is reported, and later forgotten
    interval: 1m
    input_series:
      - *up
      - {series: 'pixmill_program_builds_total{instance="a", outcome="failed"}', values: 0 0 1x30}
      - {series: 'pixmill_program_builds_total{instance="b", outcome="compiled"}', values: 0+1x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 3m
        exp_samples: [{labels: '{alertname="PixmillKernelBuildFailed", instance="a"}', value: 1}]
      - {expr: *firing, eval_time: 20m}

  - name: a pipeline file is broken
    interval: 1m
    input_series:
      - *up
      - {series: 'pixmill_pipelines{instance="a", state="broken"}', values: 1x10}
      - {series: 'pixmill_pipelines{instance="b", state="broken"}', values: 0x10}
      - {series: 'pixmill_pipelines{instance="b", state="serving"}', values: 5x10}
    promql_expr_test:
      - expr: *firing
        eval_time: 6m
        exp_samples: [{labels: '{alertname="PixmillPipelineBroken", instance="a"}', value: 1}]

  - name: requests time out, whether by a deadline or by their client's own clock
    interval: 1m
    input_series:
      - *up
      - {series: 'pixmill_requests_total{instance="a", code="OK"}', values: 0+94x20}
      - {series: 'pixmill_requests_total{instance="a", code="DEADLINE_EXCEEDED"}', values: 0+3x20}
      - {series: 'pixmill_requests_total{instance="a", code="CANCELLED"}', values: 0+3x20}
      - {series: 'pixmill_requests_total{instance="b", code="OK"}', values: 0+96x20}
      - {series: 'pixmill_requests_total{instance="b", code="CANCELLED"}', values: 0+4x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples: [{labels: '{alertname="PixmillTimeouts", instance="a"}', value: 1}]

  - name: one pipeline fails, while names that are not loaded raise nothing
    interval: 1m
    input_series:
      - *up
      - {series: 'pixmill_pipeline_requests_total{instance="a", pipeline="bad", code="OK"}', values: 0+4x20}
      - {series: 'pixmill_pipeline_requests_total{instance="b", pipeline="bad", code="NOT_FOUND"}', values: 0+6x20}
      - {series: 'pixmill_pipeline_requests_total{instance="a", pipeline="fair", code="OK"}', values: 0+6x20}
      - {series: 'pixmill_pipeline_requests_total{instance="b", pipeline="fair", code="NOT_FOUND"}', values: 0+4x20}
      - {series: 'pixmill_pipeline_requests_total{instance="a", pipeline="(unknown)", code="NOT_FOUND"}', values: 0+9x20}
    promql_expr_test:
      - expr: 'count by (alertname, pipeline) (ALERTS{alertstate="firing"})'
        eval_time: 15m
        exp_samples: [{labels: '{alertname="PixmillPipelineFails", pipeline="bad"}', value: 1}]

  - name: requests that are too large do not mean a full daemon
    interval: 1m
    input_series:
      - *up
      - {series: 'pixmill_requests_total{instance="a", code="RESOURCE_EXHAUSTED"}', values: 0+5x20}
      - {series: 'pixmill_oversized_requests_total{instance="a", protocol="grpc"}', values: 0+5x20}
      - {series: 'pixmill_oversized_requests_total{instance="b", protocol="http"}', values: 0x10 9x10}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples: [{labels: '{alertname="PixmillRequestsTooLarge", instance="a"}', value: 1}]

  - name: a replica restarts again and again
    interval: 1m
    input_series:
      - *up
      - {series: 'process_start_time_seconds{job="pixmill", instance="a"}', values: 1x5 2x5 3x5 4x5}
      - {series: 'process_start_time_seconds{job="pixmill", instance="b"}', values: 1x5 2x5 3x11}
    promql_expr_test:
      - expr: *firing
        eval_time: 22m
        exp_samples: [{labels: '{alertname="PixmillRestarts", instance="a"}', value: 1}]
