apiVersion: apps/v1
kind: Deployment
metadata:
  name: tallyard
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "tallyard.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  # A pod is ready once it has listed the cluster, so a leader is stopped only when a warm standby can take over.
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {{- include "tallyard.controllerSelector" . | nindent 6 }}
  template:
    metadata:
      {{- $selector := include "tallyard.controllerSelector" . | fromYaml }}
      {{- $labels := include "tallyard.labels" . | fromYaml }}
      labels: {{- merge $selector $labels (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: tallyard
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- include "tallyard.pod" . | nindent 6 }}
      {{- with .Values.spreadOver }}
      topologySpreadConstraints:
        {{- range . }}
        - topologyKey: {{ quote . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "tallyard.controllerSelector" $ | nindent 14 }}
          matchLabelKeys: [pod-template-hash]
        {{- end }}
      {{- end }}
      containers:
        - name: tallyard
          {{- include "tallyard.container" . | nindent 10 }}
          args:
            - --listen=0.0.0.0:8080
            - --placement={{ lower .Values.placement }}
            - --node-expiry={{ .Values.nodeExpiry }}
            - --preemption-delay={{ .Values.preemptionDelay }}
            {{- if not .Values.createDefaultQueue }}
            - --no-default-queue
            {{- end }}
          env:
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: RUST_LOG
              value: {{ quote .Values.logLevel }}
          ports:
            - name: http
              containerPort: 8080
          # Patient, because a restart means listing the whole cluster again.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
