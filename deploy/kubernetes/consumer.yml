# The consumers share the partitions, so more of them than partitions stand idle.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: armwise-consumer
  labels: &labels {app.kubernetes.io/name: armwise, app.kubernetes.io/component: consumer}
spec:
  replicas: 2
  selector: {matchLabels: *labels}
  template:
    metadata: {labels: *labels}
    spec:
      enableServiceLinks: false  # or a Service could set variables that armwise reads as settings
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 60
      securityContext: {runAsNonRoot: true, runAsUser: 10001, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: consumer
          image: armwise
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          args: [consume, --metrics-host, 0.0.0.0, --metrics-port, "9100"]
          envFrom:
            - configMapRef: {name: armwise}
            - secretRef: {name: armwise-kafka}
            - secretRef: {name: armwise-redis}
          ports: [{name: metrics, containerPort: 9100}]
          # These ask only whether the process is there. It waits out Kafka and Redis, where a restart would not help.
          startupProbe: {tcpSocket: {port: metrics}, periodSeconds: 2, failureThreshold: 60}
          livenessProbe: {tcpSocket: {port: metrics}, periodSeconds: 20, timeoutSeconds: 5}
          resources:  # memory follows the open impressions: see Sizing in docs/operations.md
            requests: {cpu: "1", memory: 4Gi}
            limits: {memory: 4Gi}
