global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [rules.yaml]

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]

# rules.yaml depends on these two job names.
scrape_configs:
  - job_name: otel-llm
    authorization:
      credentials_file: /run/secrets/otel_llm_token
    static_configs:
      - targets: ["processor:4320"]
  - job_name: otel-llm-collector
    static_configs:
      - targets: ["collector:8888"]
