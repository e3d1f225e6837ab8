apiVersion: tallyard.dev/v1alpha1
kind: Queue
metadata: {name: gangs, labels: {scenario: gangs}}
spec: {}
---
apiVersion: tallyard.dev/v1alpha1
kind: ContainerRequest
metadata: {name: red}
spec:
  queue: gangs
  count: 6
  minCount: 6
  resources: {nvidia.com/gpu: 1}
  template:
    spec:
      containers:
        - name: main
          image: busybox:1.35
          command: [sh, -c, "trap 'exit 0' TERM; sleep 3600 & wait"]
---
apiVersion: tallyard.dev/v1alpha1
kind: ContainerRequest
metadata: {name: blue}
spec:
  queue: gangs
  count: 6
  minCount: 6
  resources: {nvidia.com/gpu: 1}
  template:
    spec:
      containers:
        - name: main
          image: busybox:1.35
          command: [sh, -c, "trap 'exit 0' TERM; sleep 3600 & wait"]
