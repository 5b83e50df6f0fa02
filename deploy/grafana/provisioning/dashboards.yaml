apiVersion: 1
providers:
  - name: otel-llm
    folder: otel-llm
    type: file
    options:
      path: /etc/grafana/dashboards
