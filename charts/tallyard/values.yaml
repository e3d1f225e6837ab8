# Pack fills a node before it starts on the next, which leaves whole nodes free for large asks and for an
# autoscaler to remove. Spread prefers the emptiest node.
placement: Pack

# How long a node may be silent before its deleted pods are refunded to their queues. The node itself stays
# charged until its kubelet confirms that they have ended. Durations are like 45s, 10m or 1h30m.
nodeExpiry: 10m

# How long a queue waits under its guarantee before containers of other queues are preempted for it.
preemptionDelay: 30s

# Create the queue `default` if it is missing. Work that names no queue goes there.
createDefaultQueue: true

# A RUST_LOG filter, such as `debug` or `info,tallyard=debug`.
logLevel: info

# One replica leads. The others keep the ledger warm, and take over when it stops.
replicas: 2

image:
  # No image is published: hack/up builds one under this name. For any other cluster, push it and name it here.
  repository: localhost/tallyard
  # Empty means the chart's appVersion.
  tag: ""
  # sha256:... If set, it is used in place of the tag.
  digest: ""
  pullPolicy: IfNotPresent

# Secrets in the release's namespace, each as {name: NAME}.
imagePullSecrets: []

crds:
  # Install the CRDs and upgrade them with the release. An uninstall keeps them, since deleting a CRD deletes
  # every object of its kind. Turn this off if something else applies them.
  install: true

admission:
  # The ValidatingAdmissionPolicies that guard the ledger. Without them, whoever may edit a pod can move its charge.
  enabled: true
  # Who besides the controller may preset nodeName, write the ledger's annotations or grow a pod through pods/resize:
  # a backup tool, a vertical autoscaler, or a controller run outside the cluster. A service account's user is
  # system:serviceaccount:NAMESPACE:NAME.
  exempt:
    users: []
    groups: []
  # Refuse a plain pod whose label names a queue that its namespace may not use. The API server compares each such
  # pod with every queue, so turn this off if there are more than a few dozen. The pod then waits, with that reason.
  checkQueueOfPods: true

# The groups that may read the two cluster-scoped kinds, which no RoleBinding can grant. A tnode names the pods of any
# namespace whose release is late or unconfirmed, the latter with their labels, host ports and claims.
readers:
  queues: [system:authenticated]
  nodes: [system:authenticated]

monitoring:
  # A Service for /metrics. The ServiceMonitor brings it too.
  service: false
  # These two need the Prometheus Operator's CRDs. The labels are those that your Prometheus selects by.
  serviceMonitor: {enabled: false, labels: {}}
  alerts: {enabled: false, labels: {}}
  # A ConfigMap for Grafana's sidecar.
  dashboard:
    enabled: false
    labels: {grafana_dashboard: "1"}

# Memory grows with the number of pods and nodes in the cluster, so there is no limit that suits everyone.
resources:
  requests:
    cpu: 100m
    memory: 128Mi

# Where the controller runs. kube-scheduler places it, and the pods of `helm test` and `helm uninstall` likewise.
nodeSelector: {}
tolerations: []
affinity: {}
# The node labels over which replicas are spread where possible. Nodes that lack one of them are chosen last.
spreadOver: [kubernetes.io/hostname]

# Nothing is scheduled by Tallyard while its controller is evicted, so a busy cluster should give it a high priority.
priorityClassName: ""

# Added to the controller's pod.
podLabels: {}
podAnnotations: {}

# These two meet the `restricted` Pod Security Standard.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

selfTest:
  # The image of the one container that `helm test` asks Tallyard to run.
  image: busybox:1.35
