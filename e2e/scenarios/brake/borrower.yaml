apiVersion: tallyard.dev/v1alpha1
kind: Queue
metadata: {name: owner, labels: {scenario: brake}}
spec:
  guaranteed: {memory: 1000Mi}
---
apiVersion: tallyard.dev/v1alpha1
kind: Queue
metadata: {name: borrower, labels: {scenario: brake}}
spec: {}
---
apiVersion: tallyard.dev/v1alpha1
kind: ContainerRequest
metadata: {name: spare}
spec:
  queue: borrower
  count: 2
  resources: {memory: 1000Mi}
  template:
    spec:
      containers:
        - name: main
          image: busybox:1.35
          command: [sh, -c, "trap 'exit 0' TERM; sleep 3600 & wait"]
