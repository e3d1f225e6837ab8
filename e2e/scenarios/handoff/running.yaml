apiVersion: tallyard.dev/v1alpha1
kind: Queue
metadata: {name: handoff, labels: {scenario: handoff}}
spec: {}
---
apiVersion: tallyard.dev/v1alpha1
kind: ContainerRequest
metadata: {name: pair}
spec:
  queue: handoff
  count: 2
  resources: {memory: 5Gi}
  template:
    spec:
      containers:
        - name: main
          image: busybox:1.35
          command: [sh, -c, "trap 'exit 0' TERM; sleep 3600 & wait"]
