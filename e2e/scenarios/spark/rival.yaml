# Labelled and sized as the driver of a second Spark application.
apiVersion: v1
kind: Pod
metadata:
  name: rival
  labels: {tallyard.dev/queue: analytics, spark-app-selector: rival, spark-role: driver}
spec:
  schedulerName: tallyard
  containers:
    - name: main
      image: busybox:1.35
      command: [sleep, "3600"]
      resources: {requests: {memory: 896Mi}}
