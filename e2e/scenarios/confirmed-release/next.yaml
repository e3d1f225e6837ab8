apiVersion: tallyard.dev/v1alpha1
kind: ContainerRequest
metadata: {name: successor}
spec:
  queue: release
  tags: [web]
  avoidTags: [web]
  resources: {memory: 100Mi}
  template:
    spec:
      hostNetwork: true
      hostPID: true
      containers:
        - name: main
          image: busybox:1.35
          command: [sh, -c, "echo $$$$; echo successor >/tmp/index.html; exec httpd -f -p 8511 -h /tmp"]
          ports: [{containerPort: 8511, hostPort: 8511}]
---
# Only the tag keeps this one out.
apiVersion: tallyard.dev/v1alpha1
kind: ContainerRequest
metadata: {name: neighbour}
spec:
  queue: release
  avoidTags: [old]
  resources: {memory: 100Mi}
  template:
    spec:
      containers:
        - name: main
          image: busybox:1.35
          command: [sh, -c, "trap 'exit 0' TERM; sleep 3600 & wait"]
