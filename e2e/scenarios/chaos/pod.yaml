apiVersion: v1
kind: Pod
metadata:
  name: plain-NUMBER-PLACE
  labels: {tallyard.dev/queue: chaos, batch: "NUMBER"}
spec:
  schedulerName: tallyard
  restartPolicy: OnFailure
  volumes: [{name: log, hostPath: {path: /run/chaos}}]
  containers:
    - name: main
      image: busybox:1.35
      command: [sh, /log/run.sh, plain-NUMBER]
      env:
        - {name: INDEX, value: "PLACE"}
        - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.uid}}}
      resources: {requests: {memory: SIZE}}
      volumeMounts: [{name: log, mountPath: /log}]
