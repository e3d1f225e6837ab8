apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {name: tallyard-lease, labels: {scenario: idle}}
spec:
  matchingPrecedence: 50
  priorityLevelConfiguration: {name: workload-low}
  rules:
    - subjects: [{kind: ServiceAccount, serviceAccount: {namespace: tallyard-system, name: tallyard}}]
      resourceRules:
        - verbs: [create, update, patch, delete, deletecollection]
          apiGroups: [coordination.k8s.io]
          resources: [leases]
          namespaces: ["*"]
          clusterScope: true
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {name: tallyard-writes, labels: {scenario: idle}}
spec:
  matchingPrecedence: 51
  priorityLevelConfiguration: {name: workload-low}
  rules:
    - subjects: [{kind: ServiceAccount, serviceAccount: {namespace: tallyard-system, name: tallyard}}]
      resourceRules:
        - verbs: [create, update, patch, delete, deletecollection]
          apiGroups: ["*"]
          resources: ["*"]
          namespaces: ["*"]
          clusterScope: true
