apiVersion: tallyard.dev/v1alpha1
kind: Queue
metadata: {name: refusal, labels: {scenario: kubelet-refusal}}
spec: {}
---
apiVersion: v1
kind: Pod
metadata: {name: bystander, labels: {tallyard.dev/queue: refusal}}
spec:
  schedulerName: tallyard
  restartPolicy: Never
  containers:
    - name: main
      image: busybox:1.35
      command: [sh, -c, "trap 'exit 0' TERM; sleep 3600 & wait"]
      resources: {requests: {memory: 500Mi}}
---
apiVersion: v1
kind: Pod
metadata: {name: rival}
spec:
  schedulerName: by-hand
  restartPolicy: Never
  containers:
    - name: main
      image: busybox:1.35
      command: [sh, -c, "trap 'exit 0' TERM; sleep 3600 & wait"]
      resources: {requests: {memory: 10Mi}}
      ports: [{containerPort: 8601, hostPort: 8601}, {containerPort: 8602, hostPort: 8602}]
