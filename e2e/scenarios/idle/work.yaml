apiVersion: tallyard.dev/v1alpha1
kind: Queue
metadata: {name: idle, labels: {scenario: idle}}
spec: {}
---
apiVersion: tallyard.dev/v1alpha1
kind: ContainerRequest
metadata: {name: three}
spec:
  queue: idle
  count: 3
  resources: {memory: 700Mi}
  template:
    spec:
      containers:
        - name: main
          image: busybox:1.35
          command: [sh, -c, "trap 'exit 0' TERM; sleep 3600 & wait"]
