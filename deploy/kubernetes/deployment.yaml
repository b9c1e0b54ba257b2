apiVersion: apps/v1
kind: Deployment
metadata:
  name: gatekeeper
  labels:
    app.kubernetes.io/name: gatekeeper
spec:
  replicas: 2
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: gatekeeper
  template:
    metadata:
      labels:
        app.kubernetes.io/name: gatekeeper
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8081"
    spec:
      # Above SHUTDOWN_DELAY (5s), SHUTDOWN_GRACE (20s) and the last flushes. The
      # delay does the work of a preStop hook.
      terminationGracePeriodSeconds: 40
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: gatekeeper
      containers:
        - name: gatekeeper
          image: gatekeeper
          envFrom:
            - configMapRef:
                name: gatekeeper
            - secretRef:
                name: gatekeeper
          ports:
            - name: http
              containerPort: 8080
            - name: admin
              containerPort: 8081
          # Neither fails while the upstream is down: the gate is what holds the clients.
          readinessProbe:
            httpGet:
              path: /readyz
              port: admin
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet:
              path: /healthz
              port: admin
            timeoutSeconds: 5
            failureThreshold: 6
          # No CPU limit: a redeploy is the worst moment to be throttled.
          resources:
            requests:
              cpu: 500m
              memory: 2Gi
            limits:
              memory: 2Gi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
