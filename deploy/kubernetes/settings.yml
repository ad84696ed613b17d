# What every armwise process needs to know. docs/kubernetes.md has the steps, and the secrets to create.
apiVersion: v1
kind: ConfigMap
metadata:
  name: armwise
  labels: {app.kubernetes.io/name: armwise}
data:
  ARMWISE_KAFKA: kafka.example.com:9093
  ARMWISE_NAMESPACE: armwise
  ARMWISE_PARTITIONS: "12"
