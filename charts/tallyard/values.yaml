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

# Memory grows with the number of pods and nodes in the cluster, so there is no limit that suits everyone.
resources:
  requests:
    cpu: 100m
    memory: 128Mi

# Where the controller runs. kube-scheduler places it, and the pod of `helm test` likewise.
nodeSelector: {}
tolerations: []
affinity: {}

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
