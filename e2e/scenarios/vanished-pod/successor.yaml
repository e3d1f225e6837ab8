apiVersion: v1
kind: Pod
metadata: {name: successor, labels: {tallyard.dev/queue: vanished}}
spec:
  schedulerName: tallyard
  restartPolicy: Never
  hostNetwork: true
  hostPID: true
  containers:
    - name: main
      image: busybox:1.35
      command: [sh, -c, "echo $$$$; echo successor >/tmp/index.html; exec httpd -f -p 8511 -h /tmp"]
      resources: {requests: {memory: 100Mi}}
      ports: [{containerPort: 8511, hostPort: 8511}]
