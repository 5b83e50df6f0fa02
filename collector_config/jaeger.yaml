# applications > queue on disk > otel-llm serve > queue on disk > Jaeger
# docs/deploy.md lists the variables.

receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:COLLECTOR_HOST:-127.0.0.1}:${env:COLLECTOR_GRPC_PORT:-4317}
        max_recv_msg_size_mib: 32  # the default, 4, is one batch of 8 KiB prompts
      http:
        endpoint: ${env:COLLECTOR_HOST:-127.0.0.1}:${env:COLLECTOR_HTTP_PORT:-4318}
        max_request_body_size: 33554432
  otlp/judged:  # what `otel-llm serve --forward` points at
    protocols:
      grpc:
        endpoint: ${env:COLLECTOR_HOST:-127.0.0.1}:${env:COLLECTOR_RETURN_PORT:-4321}
        max_recv_msg_size_mib: 64

processors:
  memory_limiter:
    check_interval: 1s
    limit_mib: ${env:COLLECTOR_MEMORY_MIB:-1536}

exporters:
  otlp_grpc/otel_llm:
    endpoint: ${env:OTEL_LLM_ENDPOINT:-127.0.0.1:4319}
    headers:
      authorization: Bearer ${env:OTEL_LLM_TOKEN:-}
    compression: none
    tls:
      insecure: ${env:OTEL_LLM_PLAINTEXT:-true}
    timeout: 60s
    retry_on_failure: &retry
      initial_interval: 1s
      max_interval: 10s
      max_elapsed_time: 0s  # never give up
    sending_queue: &queue
      storage: file_storage
      sizer: bytes
      queue_size: ${env:COLLECTOR_QUEUE_BYTES:-2147483648}
      num_consumers: 1  # keeps the order, so that a run's root span follows its calls
      batch:
        sizer: bytes
        flush_timeout: 200ms
        min_size: 1048576
        max_size: 50331648  # above the largest span that can come in, below what the next hop takes
  otlp_grpc/jaeger:
    endpoint: ${env:JAEGER_ENDPOINT:-127.0.0.1:14317}
    tls:
      insecure: ${env:JAEGER_PLAINTEXT:-true}
    timeout: 60s
    retry_on_failure: *retry
    sending_queue: *queue

extensions:
  file_storage:
    directory: ${env:COLLECTOR_QUEUE_DIR:-/var/lib/otelcol/queue}
    create_directory: true
    directory_permissions: "0700"  # the queue holds prompts
    fsync: true
    compaction:
      on_rebound: true
      directory: ${env:COLLECTOR_QUEUE_DIR:-/var/lib/otelcol/queue}
  health_check:
    endpoint: ${env:COLLECTOR_HOST:-127.0.0.1}:${env:COLLECTOR_HEALTH_PORT:-13133}

service:
  extensions: [file_storage, health_check]
  pipelines:
    traces/in:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [otlp_grpc/otel_llm]
    traces/out:
      receivers: [otlp/judged]
      processors: [memory_limiter]
      exporters: [otlp_grpc/jaeger]
  telemetry:
    metrics:
      readers:
        - pull:
            exporter:
              prometheus:
                host: ${env:COLLECTOR_HOST:-127.0.0.1}
                port: ${env:COLLECTOR_METRICS_PORT:-8888}
                without_units: true
                without_type_suffix: true
