# The bridges share the source topics' partitions. They need Redis only where the bridge file maps `context`.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: armwise-bridge
  labels: &labels {app.kubernetes.io/name: armwise, app.kubernetes.io/component: bridge}
spec:
  replicas: 1
  selector: {matchLabels: *labels}
  template:
    metadata: {labels: *labels}
    spec:
      enableServiceLinks: false  # or a Service could set variables that armwise reads as settings
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 60
      securityContext: {runAsNonRoot: true, runAsUser: 10001, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: bridge
          image: armwise
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          args: [bridge, /etc/armwise/bridge.yml, --metrics-host, 0.0.0.0, --metrics-port, "9100"]
          envFrom:
            - configMapRef: {name: armwise}
            - secretRef: {name: armwise-kafka}
            - secretRef: {name: armwise-redis, optional: true}
            - secretRef: {name: armwise-bridge, optional: true}
          volumeMounts: [{name: bridge-file, mountPath: /etc/armwise, readOnly: true}]
          ports: [{name: metrics, containerPort: 9100}]
          startupProbe: {tcpSocket: {port: metrics}, periodSeconds: 2, failureThreshold: 60}
          livenessProbe: {tcpSocket: {port: metrics}, periodSeconds: 20, timeoutSeconds: 5}
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 1Gi}
      volumes: [{name: bridge-file, configMap: {name: armwise-bridge}}]
