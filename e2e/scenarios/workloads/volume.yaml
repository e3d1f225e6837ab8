apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: local-disk, labels: {scenario: workloads}}
provisioner: kubernetes.io/no-provisioner
volumeBindingMode: WaitForFirstConsumer
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: local-disk, labels: {scenario: workloads}}
spec:
  storageClassName: local-disk
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  local: {path: DIRECTORY}
  nodeAffinity:
    required:
      nodeSelectorTerms:
        - matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [NODE]}]
