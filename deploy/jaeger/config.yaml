# Jaeger v2 with traces in memory, on loopback unless JAEGER_HOST says otherwise.
service:
  extensions: [jaeger_storage, jaeger_query]
  pipelines:
    traces:
      receivers: [otlp]
      exporters: [jaeger_storage_exporter]
  telemetry:
    metrics:
      level: none

extensions:
  jaeger_storage:
    backends:
      memory:
        memory:
          max_traces: 100000
  jaeger_query:
    enable_tracing: false  # or it sends traces of its own queries to localhost:4317, which is the Collector's port
    storage:
      traces: memory
    http:
      endpoint: ${env:JAEGER_HOST:-127.0.0.1}:${env:JAEGER_UI_PORT:-16686}
    grpc:
      endpoint: ${env:JAEGER_HOST:-127.0.0.1}:${env:JAEGER_QUERY_GRPC_PORT:-16685}

receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:JAEGER_HOST:-127.0.0.1}:${env:JAEGER_GRPC_PORT:-4317}
        max_recv_msg_size_mib: 64
      http:
        endpoint: ${env:JAEGER_HOST:-127.0.0.1}:${env:JAEGER_HTTP_PORT:-4318}
        max_request_body_size: 67108864

exporters:
  jaeger_storage_exporter:
    trace_storage: memory
