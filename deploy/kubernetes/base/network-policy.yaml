# Any pod may send spans and scrape. Only the processor may use the return port, which leads past the rules.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: collector
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: otel-llm-collector}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector: {}
      ports: [{port: 4317}, {port: 4318}, {port: 8888}]
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: otel-llm-processor}
      ports: [{port: 4321}]
