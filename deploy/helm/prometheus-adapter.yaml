# Values for prometheus-adapter's own chart. They give the autoscaler pixmill_queue_seconds: the
# mean time that a pod's requests waited for a core or a device, and 0 for an idle pod.
rules:
  custom:
    - seriesQuery: 'pixmill_stage_duration_seconds_sum{namespace!="", pod!=""}'
      resources:
        overrides:
          namespace: {resource: namespace}
          pod: {resource: pod}
      name: {matches: "^.*$", as: pixmill_queue_seconds}
      metricsQuery: >-
        sum by (<<.GroupBy>>) (rate(pixmill_stage_duration_seconds_sum{<<.LabelMatchers>>, stage=~"queue|host_queue"}[1m]))
        / clamp_min(sum by (<<.GroupBy>>) (rate(pixmill_request_duration_seconds_count{<<.LabelMatchers>>}[1m])), 1)
