route:
  receiver: team
  group_by: [alertname, service]
  group_wait: 10s  # short, because a runaway run is spending meanwhile
  group_interval: 1m
  repeat_interval: 4h

receivers:
  # Alerts show in Alertmanager and go nowhere else until you add an integration, such as:
  #   webhook_configs:
  #     - url: https://hooks.example.com/llm
  - name: team
