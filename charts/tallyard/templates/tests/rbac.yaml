apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "tallyard.selfTestRightsMetadata" . | nindent 2 }}
  namespace: {{ .Release.Namespace | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "tallyard.selfTestRightsMetadata" . | nindent 2 }}
rules:
  - apiGroups: [tallyard.dev]
    resources: [queues]
    verbs: [get, create, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "tallyard.selfTestRightsMetadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tallyard-self-test}
subjects:
  - {kind: ServiceAccount, name: tallyard-self-test, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "tallyard.selfTestRightsMetadata" . | nindent 2 }}
  namespace: {{ .Release.Namespace | quote }}
rules:
  - apiGroups: [tallyard.dev]
    resources: [containerrequests]
    verbs: [get, create, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "tallyard.selfTestRightsMetadata" . | nindent 2 }}
  namespace: {{ .Release.Namespace | quote }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: tallyard-self-test}
subjects:
  - {kind: ServiceAccount, name: tallyard-self-test, namespace: {{ .Release.Namespace | quote }}}
