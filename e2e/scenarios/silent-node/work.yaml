apiVersion: tallyard.dev/v1alpha1
kind: Queue
metadata: {name: silent, labels: {scenario: silent-node}}
spec: {}
---
apiVersion: tallyard.dev/v1alpha1
kind: ContainerRequest
metadata: {name: work}
spec:
  queue: silent
  resources: {memory: 500Mi}
  template:
    spec:
      # By default Kubernetes waits 5 minutes before it deletes the pods of a silent node.
      tolerations:
        - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 1}
      containers:
        - name: main
          image: busybox:1.35
          command: [sh, -c, "trap 'exit 0' TERM; sleep 3600 & wait"]
