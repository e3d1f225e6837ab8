apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: tenant}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: admin}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: tenant}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: onlooker}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: onlooker}]
---
apiVersion: tallyard.dev/v1alpha1
kind: Queue
metadata: {name: ours, labels: {scenario: tenancy}}
spec:
  max: {memory: 300Mi}
  namespaceSelector:
    matchLabels: {kubernetes.io/metadata.name: scenario}
    matchExpressions:
      - {key: kubernetes.io/metadata.name, operator: In, values: [scenario]}
      - {key: kubernetes.io/metadata.name, operator: Exists}
      - {key: team, operator: NotIn, values: [theirs]}
      - {key: team, operator: DoesNotExist}
---
apiVersion: tallyard.dev/v1alpha1
kind: Queue
metadata: {name: theirs, labels: {scenario: tenancy}}
spec:
  namespaceSelector: {matchLabels: {team: theirs}}
---
apiVersion: tallyard.dev/v1alpha1
kind: Queue
metadata: {name: not-for-us, labels: {scenario: tenancy}}
spec:
  namespaceSelector:
    matchExpressions: [{key: kubernetes.io/metadata.name, operator: NotIn, values: [scenario]}]
---
apiVersion: tallyard.dev/v1alpha1
kind: Queue
metadata: {name: their-child, labels: {scenario: tenancy}}
spec: {parent: not-for-us}
