apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tallyard
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "tallyard.labels" . | nindent 4 }}
spec:
  # Unlike minAvailable, this does not block a node's drain when there is one replica.
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "tallyard.controllerSelector" . | nindent 6 }}
---
# Otherwise the Lease's renewals queue behind the controller's own writes, and a burst could cost it the lead.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: tallyard-leader-election
  labels: {{- include "tallyard.labels" . | nindent 4 }}
spec:
  priorityLevelConfiguration: {name: leader-election}
  matchingPrecedence: 8000
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: tallyard, namespace: {{ .Release.Namespace | quote }}}
      resourceRules:
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          namespaces: [{{ .Release.Namespace | quote }}]
          verbs: [get, create, update]
