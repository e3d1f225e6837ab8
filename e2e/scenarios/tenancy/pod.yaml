apiVersion: v1
kind: Pod
metadata: {name: plain, labels: {tallyard.dev/queue: ours}}
spec:
  schedulerName: tallyard
  containers:
    - name: main
      image: busybox:1.35
      command: [sh, -c, "trap 'exit 0' TERM; sleep 3600 & wait"]
      resources: {requests: {memory: 100Mi}}
