global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  # The alerts and the dashboard look for this job's name.
  - job_name: pixmill
    static_configs:
      - targets: ["pixmill:9464"]
