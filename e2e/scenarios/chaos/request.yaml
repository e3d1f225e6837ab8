apiVersion: tallyard.dev/v1alpha1
kind: ContainerRequest
metadata: {name: request-NUMBER}
spec:
  queue: chaos
  count: 5
  resources: {memory: SIZE}
  template:
    spec:
      restartPolicy: OnFailure
      volumes: [{name: log, hostPath: {path: /run/chaos}}]
      containers:
        - name: main
          image: busybox:1.35
          command: [sh, /log/run.sh, request-NUMBER]
          env:
            - {name: INDEX, valueFrom: {fieldRef: {fieldPath: "metadata.labels['tallyard.dev/index']"}}}
            - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.uid}}}
          volumeMounts: [{name: log, mountPath: /log}]
