apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web, tallyard.dev/queue: workloads}}
    spec:
      schedulerName: tallyard
      containers:
        - name: main
          image: busybox:1.35
          command: [sh, -c, "trap 'exit 0' TERM; sleep 3600 & wait"]
          resources: {requests: {memory: 100Mi}}
