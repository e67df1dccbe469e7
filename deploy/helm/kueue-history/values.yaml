# The name that this cluster is recorded under. Clusters that share a database each need their own.
cluster: default

# No image is published: build the Dockerfile and push it to a registry of yours.
image:
  repository: kueue-history
  # By default the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

fullnameOverride: ""
logLevel: info

# What is recorded. The first four are lists of glob patterns.
record:
  onlyNamespaces: []
  excludeNamespaces: []
  dropLabels: []
  keepAnnotations: []
  # Further kinds of job, such as:
  #   - {kind: SparkApplication, group: sparkoperator.k8s.io, resource: sparkapplications}
  extraKinds: []

# Delete history older than this, such as 90d. Empty keeps all of it.
retention: ""

# The texts of the API's files of prices and of objectives, as from --set-file rates=rates.csv.
rates: ""
objectives: ""

# Where Kueue's own settings are. The namespace must exist, unless readSettings is false.
kueue:
  readSettings: true
  namespace: kueue-system
  deployment: kueue-controller-manager
  configMap: kueue-manager-config

rbac:
  # Let the watcher read namespaced kinds only in record.onlyNamespaces, which must be exact names that exist.
  perNamespace: false
  # RBAC subjects that may read all of history, such as: [{kind: Group, name: auditors}]
  auditors: []

# A Postgres of your own, 15 or later. Without existingSecret, the chart runs one (see postgres).
database:
  # A Secret that holds a postgresql:// URL.
  existingSecret: ""
  urlKey: url
  # The key of a second URL in that Secret, for the API: a replica, or a user that can only read.
  # For browsers to sign in, a replica's URL names the primary too: postgresql://READER@REPLICA,PRIMARY/NAME
  readUrlKey: ""

# The bundled Postgres: one Pod, with no backups.
postgres:
  image: postgres:18
  # A Secret with the key "password". By default one is generated, and kept across upgrades and uninstalls.
  # Set it if you render with `helm template` or Argo CD, which would generate a new password each time.
  existingSecret: ""
  storage: 20Gi
  storageClassName: ""
  # Let only this release's Pods connect.
  networkPolicy: true
  settings:
    shared_buffers: 256MB
    max_wal_size: 2GB
  resources:
    requests: {cpu: 250m, memory: 1Gi}
  podSecurityContext:
    runAsUser: 999
    runAsGroup: 999
    fsGroup: 999
    fsGroupChangePolicy: OnRootMismatch
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""

# Callers send their Kubernetes tokens, so the API and the watcher serve HTTPS.
tls:
  # Generate a certificate for whichever has no tlsSecret. It is kept across upgrades, but `helm template` and
  # Argo CD make a new one each time. With false, that server speaks plain HTTP: do so only behind a mesh.
  enabled: true
  # Host names and addresses for it to bear, beside the Services' names and localhost.
  extraNames: []

watcher:
  # One records, and any others stand by.
  replicas: 1
  # A kubernetes.io/tls Secret for its probes and metrics, in place of the generated one.
  tlsSecret: ""
  extraArgs: []
  resources:
    requests: {cpu: 250m, memory: 512Mi}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""

api:
  replicas: 1
  # A kubernetes.io/tls Secret, in place of the generated one.
  tlsSecret: ""
  service:
    type: ClusterIP
    port: 8080
    annotations: {}
  extraArgs: []
  resources:
    requests: {cpu: 100m, memory: 256Mi}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""

# Deliver the feed. Each key names a forwarder and its cursor, such as:
#   evictions:
#     type: slack              # or webhook, or otlp
#     existingSecret: slack    # has the URL under urlKey, by default "url"
#     signingKey: ""           # the key of a Standard Webhooks secret in it
#     headersKey: ""           # the key of further headers in it, one a line
#     extraArgs: ["--type=evicted,deactivated", "--namespace=research"]
forwarders: {}
# What they all share.
forwarder:
  # Where people reach the web pages, for links.
  baseUrl: ""
  resources:
    requests: {cpu: 100m, memory: 256Mi}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""

# For every Pod but Postgres: to mount the database's CA certificate, for example.
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
podSecurityContext:
  runAsUser: 65532
  runAsGroup: 65532

# Stores verdicts, for the view reporting.verdicts and for the audit of a long period.
judge:
  enabled: true
  schedule: "*/15 * * * *"
  resources:
    requests: {cpu: 100m, memory: 256Mi}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""

# Signs a checkpoint of the journal, if it has a key.
checkpoint:
  # A Secret whose "key.pem" is from `openssl genpkey -algorithm ed25519`.
  keySecret: ""
  schedule: "0 0 * * *"
  # A PersistentVolumeClaim on which to append to checkpoints.jsonl. Without one, each is its Pod's log.
  existingClaim: ""
  resources:
    requests: {cpu: 50m, memory: 128Mi}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""

# These two need the Prometheus Operator.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
  # For a server with api.tlsSecret. By default it trusts that Secret's ca.crt, and expects the name SERVICE.NAMESPACE.svc.
  tlsConfig: {}
prometheusRule:
  enabled: false
  labels: {}
