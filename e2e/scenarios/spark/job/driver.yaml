# The driver's pod template, which gives it the job's source.
apiVersion: v1
kind: Pod
spec:
  containers:
    - name: driver
      volumeMounts: [{name: job, mountPath: /job}]
  volumes: [{name: job, configMap: {name: job}}]
