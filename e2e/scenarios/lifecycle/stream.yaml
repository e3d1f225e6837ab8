apiVersion: tallyard.dev/v1alpha1
kind: ContainerRequest
metadata: {name: stream}
spec:
  queue: passing
  count: 1000
  resources: {memory: 20Mi}
  template:
    spec:
      containers:
        - {name: main, image: "busybox:1.35", command: [sleep, "2"]}
