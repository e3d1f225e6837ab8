apiVersion: tallyard.dev/v1alpha1
kind: ContainerRequest
metadata: {name: work}
spec:
  queue: ours
  resources: {memory: 100Mi}
  template:
    spec:
      containers:
        - name: main
          image: busybox:1.35
          command: [sh, -c, "trap 'exit 0' TERM; sleep 3600 & wait"]
