apiVersion: v1
kind: Pod
metadata: {name: plain, labels: {tallyard.dev/queue: refusal}}
spec:
  schedulerName: tallyard
  restartPolicy: Never
  containers:
    - name: main
      image: busybox:1.35
      command: [sh, -c, "trap 'exit 0' TERM; sleep 3600 & wait"]
      resources: {requests: {memory: 100Mi}}
      ports: [{containerPort: 8601, hostPort: 8601}]
---
apiVersion: tallyard.dev/v1alpha1
kind: ContainerRequest
metadata: {name: retried}
spec:
  queue: refusal
  resources: {memory: 200Mi}
  template:
    spec:
      containers:
        - name: main
          image: busybox:1.35
          command: [sh, -c, "trap 'exit 0' TERM; sleep 3600 & wait"]
          ports: [{containerPort: 8602, hostPort: 8602}]
