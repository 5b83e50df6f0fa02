# Tempo in place of Jaeger: docker compose -f compose.yaml -f compose.tempo.yaml up
services:
  jaeger: !reset null

  tempo:
    image: grafana/tempo:2.9.2
    user: "10001:10001"
    restart: unless-stopped
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    command: [-config.file=/etc/tempo/tempo.yaml, -config.expand-env=true]
    environment:
      TEMPO_HOST: 0.0.0.0
    volumes: ["./tempo:/etc/tempo:ro", "tempo:/var/tempo"]

  collector:
    command: [--config, /etc/otelcol/tempo.yaml]
    environment:
      JAEGER_ENDPOINT: !reset null
      TEMPO_ENDPOINT: tempo:4317

  grafana:
    environment:
      TRACES_TYPE: tempo
      TRACES_URL: http://tempo:3200

volumes:
  tempo:
