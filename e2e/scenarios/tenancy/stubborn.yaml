# With hostPID, the process ID that it logs is the node's.
apiVersion: v1
kind: Pod
metadata: {name: stubborn}
spec:
  schedulerName: tallyard
  restartPolicy: Never
  hostPID: true
  containers:
    - name: main
      image: busybox:1.35
      command: [sh, -c, "trap '' TERM; echo $$$$; exec sleep 3600"]
      resources: {requests: {memory: 100Mi}}
