apiVersion: 1
providers:
  - name: pixmill
    type: file
    options:
      path: /etc/grafana/dashboards
