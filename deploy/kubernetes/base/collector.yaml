apiVersion: v1
kind: Service
metadata:
  name: collector
  labels: {app.kubernetes.io/name: otel-llm-collector}
spec:
  selector: {app.kubernetes.io/name: otel-llm-collector}
  ports:
    - {name: grpc, port: 4317}
    - {name: http, port: 4318}
    - {name: grpc-return, port: 4321}
    - {name: metrics, port: 8888}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: collector
spec:
  serviceName: collector
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: otel-llm-collector}
  template:
    metadata:
      labels: {app.kubernetes.io/name: otel-llm-collector}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false  # a Service named collector or jaeger would set variables that the configuration reads
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: collector
          image: otel/opentelemetry-collector-contrib:0.165.0
          args: [--config, /etc/otelcol/$(COLLECTOR_CONFIG)]
          envFrom:
            - configMapRef: {name: otel-llm-collector-settings}
          env:
            - {name: COLLECTOR_HOST, value: 0.0.0.0}
            - name: OTEL_LLM_TOKEN
              valueFrom:
                secretKeyRef: {name: otel-llm, key: token}
          ports:
            - {name: grpc, containerPort: 4317}
            - {name: http, containerPort: 4318}
            - {name: grpc-return, containerPort: 4321}
            - {name: metrics, containerPort: 8888}
            - {name: health, containerPort: 13133}
          readinessProbe:
            httpGet: {path: /, port: health}
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: config, mountPath: /etc/otelcol, readOnly: true}
            - {name: queue, mountPath: /var/lib/otelcol}
      volumes:
        - name: config
          configMap: {name: otel-llm-collector}
  volumeClaimTemplates:
    - metadata:
        name: queue
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}  # two queues of 2 GiB, and room to compact them
