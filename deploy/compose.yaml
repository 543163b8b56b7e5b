# The daemon on the CPU, with Prometheus and Grafana, all published on loopback alone:
#   docker compose -f deploy/compose.yaml up --build
# For an NVIDIA GPU, add `-f deploy/compose.gpu.yaml`, and for HTTP `-f deploy/compose.http.yaml`.
name: pixmill

services:
  pixmill:
    image: pixmill:cpu
    build:
      context: ..
      dockerfile: deploy/Dockerfile
      target: cpu
    ports: ["127.0.0.1:50051:50051"]
    volumes: ["kernels:/var/cache/pixmill"]
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 40s # Over the daemon's --grace-seconds.
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v2.53.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - series:/prometheus
    restart: unless-stopped

  grafana:
    image: grafana/grafana:11.2.0
    ports: ["127.0.0.1:3000:3000"]
    environment:
      # Anyone may look, and nobody can sign in with the default password.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/pixmill.json
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
    depends_on: [prometheus]
    restart: unless-stopped

volumes:
  kernels:
  series:
