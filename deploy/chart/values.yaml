# The image of reroot. There is no default: `make image` builds one.
image: ""
imagePullPolicy: IfNotPresent
# Names of Secrets in the release's namespace.
imagePullSecrets: []

# Further roots that your manifests are written for, as `reroot fix --from` takes them.
from: []
# The text of a catalog file of your own: --set-file catalog=FILE.
catalog: ""

# Adds a post-delete hook that takes reroot's labels and annotations off nodes and pods. It is
# off by default because `helm template | kubectl apply` would apply it too.
uninstallHook: false

webhook:
  replicas: 2
  # Keeps drains from evicting both at once. Turn it off on a cluster of one
  # node, which could never be drained; `reroot install` does so by itself.
  disruptionBudget: true
  port: 9443
  metricsPort: 8080
  # For an API server that reaches nodes but not pods. Each replica then needs a node
  # of its own, and listens on these two ports, since nodes often use the two above.
  hostNetwork: false
  hostPort: 29443
  hostMetricsPort: 29444
  # How long a pod that is no CSI node plugin waits for its node's root before it runs as written.
  gateTimeout: 5m
  # A certificate is replaced halfway through its life.
  certificateLifetime: 720h
  priorityClassName: system-cluster-critical
  resources:
    requests: {cpu: 10m, memory: 48Mi}
    limits: {memory: 192Mi}
  nodeSelector: {}
  # CSI node plugins wait for the webhook, so it must not wait for them: list
  # every taint that one of them lifts when it starts. Tolerating all taints
  # would let replicas be scheduled on drained and dead nodes.
  tolerations:
    - {key: CriticalAddonsOnly, operator: Exists}
    - {key: node-role.kubernetes.io/control-plane, operator: Exists}
    - {key: node-role.kubernetes.io/master, operator: Exists}
    - {key: azurelustre.csi.azure.com/agent-not-ready, operator: Exists}
    - {key: disk.csi.azure.com/agent-not-ready, operator: Exists}
    - {key: ebs.csi.aws.com/agent-not-ready, operator: Exists}
    - {key: efs.csi.aws.com/agent-not-ready, operator: Exists}
    - {key: fsx.csi.aws.com/agent-not-ready, operator: Exists}
    - {key: s3.csi.aws.com/agent-not-ready, operator: Exists}

agent:
  # The API server's address, for clusters in which the `kubernetes` Service
  # works only once a pod that mounts a kubelet path has started.
  apiServerHost: ""
  apiServerPort: 6443
  priorityClassName: system-node-critical
  resources:
    requests: {cpu: 1m, memory: 24Mi}
    limits: {memory: 96Mi}
