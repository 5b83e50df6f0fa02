# Lets deploy/kubernetes use these files, which lie outside its folder.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
configMapGenerator:
  - name: otel-llm-collector
    files: [jaeger.yaml, tempo.yaml, tail-sampling.yaml, scale-out.yaml]
