# Runs one ContainerRequest in a queue of its own, and sees the queue's `used` rise and come back.
apiVersion: v1
kind: Pod
metadata:
  name: tallyard-self-test
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "tallyard.labels" . | nindent 4 }}
    app.kubernetes.io/component: self-test
  annotations:
    helm.sh/hook: test
    # The pod stays until the next run, for its log.
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  serviceAccountName: tallyard-self-test
  restartPolicy: Never
  {{- include "tallyard.pod" . | nindent 2 }}
  containers:
    - name: self-test
      {{- include "tallyard.container" . | nindent 6 }}
      args:
        - self-test
        - --namespace
        - {{ quote .Release.Namespace }}
        - --image
        - {{ quote .Values.selfTest.image }}
      env:
        - name: RUST_LOG
          value: {{ quote .Values.logLevel }}
