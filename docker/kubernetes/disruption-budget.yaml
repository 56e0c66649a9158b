apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: onceflow-orders
spec:
  maxUnavailable: 1
  # No pod is ready while the database is down, and that should not hold up a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: { app: onceflow-orders }
