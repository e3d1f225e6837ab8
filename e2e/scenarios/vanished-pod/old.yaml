apiVersion: tallyard.dev/v1alpha1
kind: Queue
metadata: {name: vanished, labels: {scenario: vanished-pod}}
spec: {}
---
# httpd inherits the ignored signal. With hostPID, the process ID that it logs is the node's.
apiVersion: v1
kind: Pod
metadata: {name: old, labels: {tallyard.dev/queue: vanished}}
spec:
  schedulerName: tallyard
  restartPolicy: Never
  hostNetwork: true
  hostPID: true
  terminationGracePeriodSeconds: 40
  containers:
    - name: main
      image: busybox:1.35
      command: [sh, -c, "trap '' TERM; echo $$$$; echo old >/tmp/index.html; exec httpd -f -p 8511 -h /tmp"]
      resources: {requests: {memory: 300Mi}}
      ports: [{containerPort: 8511, hostPort: 8511}]
