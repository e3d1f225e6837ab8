apiVersion: v1
kind: ServiceAccount
metadata:
  name: tallyard
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "tallyard.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tallyard
  labels: {{- include "tallyard.labels" . | nindent 4 }}
rules:
  # A container is a pod, from its creation to its confirmed release.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [pods/binding, pods/eviction]
    verbs: [create]
  - apiGroups: [""]
    resources: [pods/status, pods/resize]
    verbs: [patch]

  # What placement and preemption depend on.
  - apiGroups: [""]
    resources: [nodes, namespaces]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [persistentvolumeclaims, persistentvolumes]
    verbs: [get, list, watch, patch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csinodes, csidrivers, csistoragecapacities]
    verbs: [list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]

  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]

  # Users own queues and requests, but for the queue `default`. The controller owns nodes and reservations.
  - apiGroups: [tallyard.dev]
    resources: [queues]
    verbs: [get, list, watch, create]
  - apiGroups: [tallyard.dev]
    resources: [containerrequests]
    verbs: [get, list, watch]
  - apiGroups: [tallyard.dev]
    resources: [nodes]
    verbs: [get, list, watch, create, delete]
  - apiGroups: [tallyard.dev]
    resources: [reservations]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [tallyard.dev]
    resources: [queues/status, containerrequests/status, nodes/status, reservations/status]
    verbs: [update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: tallyard
  labels: {{- include "tallyard.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tallyard}
subjects:
  - {kind: ServiceAccount, name: tallyard, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: tallyard
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "tallyard.labels" . | nindent 4 }}
rules:
  # RBAC cannot limit a create by name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [tallyard]
    verbs: [get, update]
  # This matches only a list or watch that selects the name by field.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [tallyard-brake]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: tallyard
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "tallyard.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: tallyard}
subjects:
  - {kind: ServiceAccount, name: tallyard, namespace: {{ .Release.Namespace | quote }}}
