# Decisions over HTTP, the dashboard and the namespace's metrics.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: armwise-serve
  labels: &labels {app.kubernetes.io/name: armwise, app.kubernetes.io/component: serve}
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
        - name: serve
          image: armwise
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          args: [serve, --host, 0.0.0.0, --port, "8000"]
          envFrom:
            - configMapRef: {name: armwise}
            - secretRef: {name: armwise-kafka}
            - secretRef: {name: armwise-redis}
            - secretRef: {name: armwise-tokens}
          ports: [{name: http, containerPort: 8000}]
          startupProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 2, failureThreshold: 60}
          livenessProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 20, timeoutSeconds: 5}
          readinessProbe: {httpGet: {path: /readyz, port: http}, periodSeconds: 5, timeoutSeconds: 3}
          lifecycle:
            preStop: {exec: {command: [sleep, "5"]}}  # it keeps answering until the Service has dropped it
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 1Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: armwise
  labels: &labels {app.kubernetes.io/name: armwise, app.kubernetes.io/component: serve}
spec:
  selector: *labels
  ports: [{name: http, port: 8000, targetPort: http}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: armwise-serve
  labels: &labels {app.kubernetes.io/name: armwise, app.kubernetes.io/component: serve}
spec:
  selector: {matchLabels: *labels}
  maxUnavailable: 1
