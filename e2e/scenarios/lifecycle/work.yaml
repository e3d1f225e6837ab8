apiVersion: v1
kind: Namespace
metadata: {name: lifecycle}
---
apiVersion: tallyard.dev/v1alpha1
kind: Queue
metadata: {name: lasting, labels: {scenario: lifecycle}}
spec: {}
---
apiVersion: tallyard.dev/v1alpha1
kind: Queue
metadata: {name: passing, labels: {scenario: lifecycle}}
spec:
  max: {pods: 2}
---
apiVersion: tallyard.dev/v1alpha1
kind: ContainerRequest
metadata: {name: resident}
spec:
  queue: lasting
  count: 2
  resources: {memory: 100Mi}
  template:
    spec:
      containers:
        - name: main
          image: busybox:1.35
          command: [sh, -c, "trap 'exit 0' TERM; sleep 3600 & wait"]
---
apiVersion: v1
kind: Pod
metadata: {name: plain, labels: {tallyard.dev/queue: lasting}}
spec:
  schedulerName: tallyard
  containers:
    - name: main
      image: busybox:1.35
      command: [sh, -c, "trap 'exit 0' TERM; sleep 3600 & wait"]
      resources: {requests: {memory: 50Mi}}
