# After an uninstall no one would remove the finalizers, and their pods' namespaces could never be deleted.
apiVersion: batch/v1
kind: Job
metadata:
  name: tallyard-cleanup
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "tallyard.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: post-delete
    # A Job that failed stays, for its log.
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 2
  template:
    metadata:
      labels:
        {{- include "tallyard.labels" . | nindent 8 }}
        app.kubernetes.io/component: cleanup
    spec:
      serviceAccountName: tallyard-cleanup
      restartPolicy: Never
      {{- include "tallyard.pod" . | nindent 6 }}
      containers:
        - name: cleanup
          {{- include "tallyard.container" . | nindent 10 }}
          args: [cleanup, --namespace, {{ quote .Release.Namespace }}]
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "tallyard.cleanupRightsMetadata" . | nindent 2 }}
  namespace: {{ .Release.Namespace | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "tallyard.cleanupRightsMetadata" . | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, patch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [tallyard]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "tallyard.cleanupRightsMetadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tallyard-cleanup}
subjects:
  - {kind: ServiceAccount, name: tallyard-cleanup, namespace: {{ .Release.Namespace | quote }}}
