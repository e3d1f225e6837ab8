apiVersion: tallyard.dev/v1alpha1
kind: Queue
metadata: {name: completion, labels: {scenario: no-lost-completion}}
spec: {}
---
apiVersion: tallyard.dev/v1alpha1
kind: ContainerRequest
metadata: {name: first}
spec:
  queue: completion
  count: 4
  resources: {memory: 500Mi}
  template:
    spec:
      containers:
        - name: main
          image: busybox:1.35
          command: [sh, -c, "trap 'exit 0' TERM; sleep 3600 & wait"]
