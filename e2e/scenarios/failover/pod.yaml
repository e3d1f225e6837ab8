apiVersion: v1
kind: Pod
metadata: {name: NAME, labels: {tallyard.dev/queue: QUEUE}}
spec:
  schedulerName: tallyard
  priorityClassName: "CLASS"
  containers:
    - name: main
      image: busybox:1.35
      command: [sh, -c, "trap 'exit 0' TERM; sleep 3600 & wait"]
      resources: {requests: {memory: 100Mi}}
