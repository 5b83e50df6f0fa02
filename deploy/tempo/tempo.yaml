# Tempo 2.9 as one process, with limits that suit prompts. Start it with -config.expand-env=true.
server:
  http_listen_address: ${TEMPO_HOST:-127.0.0.1}
  http_listen_port: 3200
  grpc_listen_address: ${TEMPO_HOST:-127.0.0.1}
  # A trace crosses Tempo's internal gRPC in one message when it is read.
  grpc_server_max_recv_msg_size: 268435456
  grpc_server_max_send_msg_size: 268435456

distributor:
  max_attribute_bytes: 0  # by default, strings are cut at 2,048 bytes with no marker
  receivers:
    otlp:
      protocols:
        grpc:
          endpoint: ${TEMPO_HOST:-127.0.0.1}:${TEMPO_GRPC_PORT:-4317}
          max_recv_msg_size_mib: 64

ingester_client:
  grpc_client_config:
    max_recv_msg_size: 268435456

querier:
  frontend_worker:
    grpc_client_config:
      max_send_msg_size: 268435456

storage:
  trace:
    backend: local
    wal:
      path: /var/tempo/wal
    local:
      path: /var/tempo/blocks

overrides:
  defaults:
    global:
      max_bytes_per_trace: 0  # by default, a run is refused from its fifth megabyte on
    ingestion:
      # A request larger than the burst is never accepted, and the Collector's can reach 48 MiB.
      burst_size_bytes: 134217728
      rate_limit_bytes: 67108864

usage_report:
  reporting_enabled: false
