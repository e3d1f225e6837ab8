apiVersion: tallyard.dev/v1alpha1
kind: Queue
metadata: {name: release, labels: {scenario: confirmed-release}}
spec: {}
---
# httpd inherits the ignored signal. With hostPID, the process ID that it logs is the node's.
apiVersion: tallyard.dev/v1alpha1
kind: ContainerRequest
metadata: {name: old}
spec:
  queue: release
  tags: [web, old]
  resources: {memory: 300Mi}
  template:
    spec:
      hostNetwork: true
      hostPID: true
      terminationGracePeriodSeconds: 20
      containers:
        - name: main
          image: busybox:1.35
          command: [sh, -c, "trap '' TERM; echo $$$$; echo old >/tmp/index.html; exec httpd -f -p 8511 -h /tmp"]
          ports: [{containerPort: 8511, hostPort: 8511}]
