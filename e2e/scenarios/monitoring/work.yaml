apiVersion: tallyard.dev/v1alpha1
kind: Queue
metadata: {name: measured, labels: {scenario: monitoring}}
spec:
  guaranteed: {memory: 100Mi}
  max: {memory: 200Mi}
---
apiVersion: tallyard.dev/v1alpha1
kind: ContainerRequest
metadata: {name: work}
spec:
  queue: measured
  resources: {memory: 64Mi}
  template:
    spec:
      containers:
        - name: main
          image: busybox:1.35
          command: [sh, -c, "trap 'exit 0' TERM; sleep 3600 & wait"]
---
# The API server refuses its pod, which makes the error counter appear.
apiVersion: tallyard.dev/v1alpha1
kind: ContainerRequest
metadata: {name: nameless}
spec:
  queue: default
  resources: {memory: 64Mi}
  template:
    spec:
      containers: [{name: Not A Name, image: "busybox:1.35"}]
