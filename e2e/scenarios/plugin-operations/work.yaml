apiVersion: tallyard.dev/v1alpha1
kind: Queue
metadata: {name: operations, labels: {scenario: plugin-operations}}
spec:
  max: {memory: 800Mi}
---
apiVersion: v1
kind: Pod
metadata: {name: plain, labels: {tallyard.dev/queue: operations}}
spec:
  schedulerName: tallyard
  restartPolicy: Never
  containers:
    - name: main
      image: busybox:1.35
      command: [sh, -c, "trap 'exit 0' TERM; sleep 3600 & wait"]
      resources: {requests: {memory: 100Mi}, limits: {memory: 100Mi}}
