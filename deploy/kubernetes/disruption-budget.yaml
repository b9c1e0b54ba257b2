apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: gatekeeper
  labels:
    app.kubernetes.io/name: gatekeeper
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: gatekeeper
