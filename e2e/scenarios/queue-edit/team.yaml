apiVersion: tallyard.dev/v1alpha1
kind: Queue
metadata: {name: north, labels: {scenario: queue-edit}}
spec: {}
---
apiVersion: tallyard.dev/v1alpha1
kind: Queue
metadata: {name: south, labels: {scenario: queue-edit}}
spec: {}
---
apiVersion: tallyard.dev/v1alpha1
kind: Queue
metadata: {name: team, labels: {scenario: queue-edit}}
spec:
  parent: north
  max: {memory: 200Mi}
---
apiVersion: tallyard.dev/v1alpha1
kind: ContainerRequest
metadata: {name: work}
spec:
  queue: team
  count: 4
  resources: {memory: 100Mi}
  template:
    spec:
      containers:
        - name: main
          image: busybox:1.35
          command: [sh, -c, "trap 'exit 0' TERM; sleep 3600 & wait"]
