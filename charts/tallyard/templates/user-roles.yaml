{{- /* Each joins Kubernetes' role of the same name, and holds the ones before it so that it can be bound alone. */}}
{{- range $role := list "view" "edit" "admin" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tallyard-{{ $role }}
  labels:
    {{- include "tallyard.labels" $ | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-{{ $role }}: "true"
rules:
  - apiGroups: [tallyard.dev]
    resources: [containerrequests, containerrequests/scale, reservations, queues, nodes]
    verbs: [get, list, watch]
  {{- if ne $role "view" }}
  # Whoever may create a request may in effect create any pod in its namespace.
  - apiGroups: [tallyard.dev]
    resources: [containerrequests]
    verbs: [create, update, patch, delete, deletecollection]
  - apiGroups: [tallyard.dev]
    resources: [containerrequests/scale]
    verbs: [update, patch]
  {{- end }}
  {{- if eq $role "admin" }}
  # These kinds are cluster-scoped, so a RoleBinding does not grant this.
  - apiGroups: [tallyard.dev]
    resources: [queues]
    verbs: [create, update, patch, delete, deletecollection]
  - apiGroups: [tallyard.dev]
    resources: [nodes]
    verbs: [update, patch]
  {{- end }}
{{- end }}
{{- range $resource, $groups := .Values.readers }}
{{- if $groups }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tallyard-read-{{ $resource }}
  labels: {{- include "tallyard.labels" $ | nindent 4 }}
rules:
  - apiGroups: [tallyard.dev]
    resources: [{{ $resource }}]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: tallyard-read-{{ $resource }}
  labels: {{- include "tallyard.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tallyard-read-{{ $resource }}}
subjects:
  {{- range $groups }}
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: {{ quote . }}}
  {{- end }}
{{- end }}
{{- end }}
