# applications > queue on disk > by trace id, one of several otel-llm serve > queue on disk > Jaeger or Tempo
# Needs the load-balancing exporter of otelcol-contrib. That exporter's block has not been run or validated.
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
  load_balancing:
    routing_key: traceID
    resolver:
      # Fixed names, so that a restart moves no trace to another replica. Its spans wait in the queue instead.
      static:
        hostnames: ${env:OTEL_LLM_REPLICAS:-["127.0.0.1:4319", "127.0.0.1:4329"]}
    protocol:
      otlp:
        headers:
          authorization: Bearer ${env:OTEL_LLM_TOKEN:-}
        compression: none
        tls:
          insecure: ${env:OTEL_LLM_PLAINTEXT:-true}
        timeout: 60s
        # A queue per replica would be in memory. Without one, a failure goes back to the queue on disk below.
        sending_queue:
          enabled: false
        retry_on_failure:
          enabled: false
    timeout: 60s
    retry_on_failure: &retry
      initial_interval: 1s
      max_interval: 10s
      max_elapsed_time: 0s  # never give up
    sending_queue: &queue
      storage: file_storage
      sizer: bytes
      queue_size: ${env:COLLECTOR_QUEUE_BYTES:-2147483648}
      num_consumers: ${env:COLLECTOR_SENDERS:-4}
      batch:
        sizer: bytes
        flush_timeout: 200ms
        min_size: 1048576
        max_size: 50331648  # above the largest span that can come in, below what the next hop takes
  otlp_grpc/backend:
    endpoint: ${env:BACKEND_ENDPOINT:-127.0.0.1:14317}
    tls:
      insecure: ${env:BACKEND_PLAINTEXT:-true}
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
      exporters: [load_balancing]
    traces/out:
      receivers: [otlp/judged]
      processors: [memory_limiter]
      exporters: [otlp_grpc/backend]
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
