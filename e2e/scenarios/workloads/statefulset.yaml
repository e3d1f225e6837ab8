apiVersion: apps/v1
kind: StatefulSet
metadata: {name: store}
spec:
  selector: {matchLabels: {app: store}}
  template:
    metadata: {labels: {app: store, tallyard.dev/queue: workloads}}
    spec:
      schedulerName: tallyard
      containers:
        - name: main
          image: busybox:1.35
          command: [sh, -c, "echo started >>/data/log; trap 'exit 0' TERM; sleep 3600 & wait"]
          resources: {requests: {memory: 200Mi}}
          volumeMounts: [{name: data, mountPath: /data}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        storageClassName: local-disk
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 1Gi}}
