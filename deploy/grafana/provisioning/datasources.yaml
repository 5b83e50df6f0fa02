apiVersion: 1
datasources:
  - name: Prometheus
    uid: prometheus
    type: prometheus
    access: proxy
    url: http://prometheus:9090
    isDefault: true
    jsonData:
      timeInterval: 15s
      exemplarTraceIdDestinations:
        - name: trace_id
          datasourceUid: traces
  - name: Traces
    uid: traces
    type: $TRACES_TYPE  # jaeger or tempo
    access: proxy
    url: $TRACES_URL
