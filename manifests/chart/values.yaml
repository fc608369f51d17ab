image:
  # No image is published: build one with the Dockerfile or scripts/image, and name it here.
  repository: localhost/churnguard
  tag: dev
  # sha256:..., which takes the place of the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# off, audit, enforce or strict. A namespace's label churnguard.dev/mode takes precedence.
mode: audit
# These four make up the configuration file; docs/configuration.md explains them.
rules: []
thresholds: {}
# Keep resources.limits.memory at least 96Mi above this.
memoryMiB: 32
watch:
  # Empty lists mean all. The guard's own namespace and kube-node-lease are always left out.
  namespaces: []
  excludeNamespaces: [kube-system]
  resources: []
  excludeResources: []
  # With false, the API server sends the guard no Secrets.
  secrets: true

certificate:
  # self-managed, cert-manager, openshift or secret. certs/ has an example of each.
  source: self-managed
  # For self-managed: how often the certificate and its CA are replaced. At most 2160h.
  rotateEvery: 2160h
  # For cert-manager: the issuer's name, kind and group. If empty, the chart adds a self-signed Issuer.
  issuerRef: {}
  # For secret: a Secret in this namespace with tls.crt, tls.key and, unless self-signed, ca.crt.
  secretName: ""

# One replica is active. The others stand by.
replicas: 2
resources:
  # No CPU limit: a throttled webhook delays every write.
  requests: {cpu: 50m, memory: 64Mi}
  limits: {memory: 128Mi}
podDisruptionBudget:
  enabled: true
  maxUnavailable: 1
# If empty, replicas prefer different nodes and zones.
topologySpreadConstraints: []
affinity: {}
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
priorityClassName: ""
podAnnotations: {}
podLabels: {}
# error, warn, info or debug.
logLevel: info

# For control planes that cannot reach pod addresses. The namespace must allow the privileged pod security level.
hostNetwork: false
ports:
  webhook: 8443
  metrics: 8080

networkPolicy:
  enabled: false
  # NetworkPolicy peers that may reach each port. Empty means anyone, as API server addresses differ between clusters.
  webhookFrom: []
  metricsFrom: []

# These two need the Prometheus operator.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
alerts:
  enabled: false
  labels: {}
# A ConfigMap for Grafana's dashboard sidecar.
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"
