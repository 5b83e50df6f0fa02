# applications > queue on disk > otel-llm serve > tail sampling > queue on disk > Jaeger or Tempo
# The processor sees every span, so metrics and alerts are exact. The backend gets flagged runs and a share of the rest.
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
  tail_sampling:
    sampling_strategy: span-ingest  # a trace is released when its flag arrives, not when the wait ends
    # Counted from a trace's first span. A run that is first flagged later than this has lost its beginning.
    decision_wait: ${env:SAMPLING_WAIT:-30m}
    decision_wait_after_root_received: ${env:SAMPLING_WAIT_AFTER_ROOT:-1m}
    num_traces: ${env:SAMPLING_TRACES:-50000}
    decision_cache:  # drops are not remembered, so that a late flag is still kept
      sampled_cache_size: 500000  # so that the rest of a kept run is kept, however long it goes on
    policies:
      - name: flagged
        type: string_attribute
        string_attribute:
          key: otel_llm.flag.rule
          values: [.+]
          enabled_regex_matching: true
      - name: share-of-the-rest
        type: probabilistic
        probabilistic:
          sampling_percentage: ${env:SAMPLING_PERCENT:-10}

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
      exporters: [otlp_grpc/otel_llm]
    traces/out:
      receivers: [otlp/judged]
      processors: [memory_limiter, tail_sampling]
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
