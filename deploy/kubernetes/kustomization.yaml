# See docs/deployment.md. The Secret "gatekeeper" must exist first.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - deployment.yaml
  - service.yaml
  - disruption-budget.yaml

# Where you pushed the image that the Dockerfile builds.
images:
  - name: gatekeeper
    newName: registry.example.com/gatekeeper
    newTag: v0.1.0

# A change here rolls the pods.
configMapGenerator:
  - name: gatekeeper
    literals:
      - GATEKEEPER_UPSTREAM_URL=http://electric:3000
      - GATEKEEPER_LISTEN_ADDR=:8080
      - GATEKEEPER_ADMIN_ADDR=:8081
      # Each of the two replicas has half of the default limits. With GATEKEEPER_FLEET
      # here and GATEKEEPER_STATE_URL in the Secret, they share the first three as totals
      # (so remove those lines), and one "gatekeeper switch" moves both. See docs/fleet.md.
      - GATEKEEPER_INITIAL_LIMIT=150
      - GATEKEEPER_INITIAL_LIMIT_MIN=8
      - GATEKEEPER_SUBSET_LIMIT=32
      - GATEKEEPER_EXISTING_LIMIT=5000
      # What fits into the memory limit of deployment.yaml, beside the cache. See docs/guide.md.
      - GATEKEEPER_MAX_CONNECTIONS=25000
