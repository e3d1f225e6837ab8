apiVersion: tallyard.dev/v1alpha1
kind: Queue
metadata: {name: resize, labels: {scenario: plain-pod-resize}}
spec:
  max: {memory: 800Mi}
---
apiVersion: v1
kind: Pod
metadata: {name: growing, labels: {tallyard.dev/queue: resize}}
spec:
  schedulerName: tallyard
  restartPolicy: Never
  containers:
    - name: main
      image: busybox:1.35
      command: [sh, -c, "trap 'exit 0' TERM; sleep 3600 & wait"]
      resources: {requests: {memory: 200Mi}, limits: {memory: 200Mi}}
