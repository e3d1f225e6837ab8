apiVersion: batch/v1
kind: Job
metadata: {name: batch}
spec:
  completions: 4
  parallelism: 2
  backoffLimit: 0
  template:
    metadata: {labels: {app: batch, tallyard.dev/queue: workloads}}
    spec:
      schedulerName: tallyard
      restartPolicy: Never
      containers:
        - name: main
          image: busybox:1.35
          command: ["true"]
          resources: {requests: {memory: 100Mi}}
