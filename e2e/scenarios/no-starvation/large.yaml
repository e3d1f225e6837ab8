apiVersion: v1
kind: Pod
metadata: {name: large}
spec:
  schedulerName: tallyard
  restartPolicy: Never
  containers:
    - name: main
      image: busybox:1.35
      command: [sh, -c, "trap 'exit 0' TERM; sleep 3600 & wait"]
      resources: {limits: {nvidia.com/gpu: 5}}
