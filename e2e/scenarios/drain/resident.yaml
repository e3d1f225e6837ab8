apiVersion: tallyard.dev/v1alpha1
kind: Queue
metadata: {name: drain, labels: {scenario: drain}}
spec: {}
---
apiVersion: tallyard.dev/v1alpha1
kind: ContainerRequest
metadata: {name: resident}
spec:
  queue: drain
  count: 2
  resources: {memory: 200Mi}
  template:
    spec:
      containers:
        - name: main
          image: busybox:1.35
          command: [sh, -c, "trap 'exit 0' TERM; sleep 3600 & wait"]
