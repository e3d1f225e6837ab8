# Twice as many pods as there are GPUs, so that some always wait. They last 6 to 12 s, so that few end together.
apiVersion: batch/v1
kind: Job
metadata: {name: stream}
spec:
  completions: 10000
  parallelism: 24
  completionMode: Indexed
  template:
    spec:
      schedulerName: tallyard
      restartPolicy: Never
      containers:
        - name: main
          image: busybox:1.35
          command: [sh, -c, "trap 'exit 0' TERM; sleep $((6 + JOB_COMPLETION_INDEX * 3 % 7)) & wait"]
          resources: {limits: {nvidia.com/gpu: 1}}
