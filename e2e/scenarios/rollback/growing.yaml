apiVersion: tallyard.dev/v1alpha1
kind: Queue
metadata: {name: rollback, labels: {scenario: rollback}}
spec: {}
---
apiVersion: tallyard.dev/v1alpha1
kind: ContainerRequest
metadata: {name: growing}
spec:
  queue: rollback
  resources: {memory: 2Gi}
  template:
    spec:
      containers:
        - name: main
          image: busybox:1.35
          command: [sh, -c, "trap 'exit 0' TERM; sleep 3600 & wait"]
