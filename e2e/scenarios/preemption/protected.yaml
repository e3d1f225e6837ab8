apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: protected}
spec:
  minAvailable: 2
  selector: {matchLabels: {tallyard.dev/request: protected}}
---
apiVersion: tallyard.dev/v1alpha1
kind: ContainerRequest
metadata: {name: protected}
spec:
  queue: borrower
  count: 2
  resources: {memory: 500Mi}
  template:
    spec:
      containers:
        - name: main
          image: busybox:1.35
          command: [sh, -c, "trap 'exit 0' TERM; sleep 3600 & wait"]
