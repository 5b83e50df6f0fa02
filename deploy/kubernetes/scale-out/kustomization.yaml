# Three processors, with the Collector routing by trace id. Keep the count and the list of names in step.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: otel-llm
resources: [../base]
replicas:
  - {name: processor, count: 3}
configMapGenerator:
  - name: otel-llm-collector-settings
    behavior: replace
    literals:
      - COLLECTOR_CONFIG=scale-out.yaml
      - OTEL_LLM_REPLICAS=["processor-0.processor:4319", "processor-1.processor:4319", "processor-2.processor:4319"]
      - BACKEND_ENDPOINT=jaeger:4317
