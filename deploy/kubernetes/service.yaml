# The admin port is left out: each replica has its own state, so it is reached by pod.
apiVersion: v1
kind: Service
metadata:
  name: gatekeeper
  labels:
    app.kubernetes.io/name: gatekeeper
spec:
  selector:
    app.kubernetes.io/name: gatekeeper
  ports:
    - name: http
      port: 8080
      targetPort: http
