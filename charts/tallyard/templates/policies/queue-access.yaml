{{- if .Values.admission.enabled }}
# An early answer for the user. It runs once for each queue, so it cannot see a queue's ancestors; the controller
# applies every selector whatever happens here.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: tallyard-queue-access
  labels: {{- include "tallyard.labels" . | nindent 4 }}
spec:
  failurePolicy: Ignore
  paramKind: {apiVersion: tallyard.dev/v1alpha1, kind: Queue}
  matchConstraints:
    resourceRules:
      - apiGroups: [tallyard.dev]
        apiVersions: [v1alpha1]
        operations: [CREATE, UPDATE]
        resources: [containerrequests]
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [pods]
  matchConditions:
    - name: queue-has-a-selector
      expression: has(params.spec.namespaceSelector)
    - name: may-enter-this-queue
      expression: >-
        request.resource.resource == 'pods'
        ? object.spec.?schedulerName.orValue('') == 'tallyard'
          && object.metadata.labels['tallyard.dev/queue'] == params.metadata.name
        : object.spec.?queue.orValue(params.metadata.name) == params.metadata.name
          && (request.operation == 'CREATE' || object.spec.?queue != oldObject.spec.?queue)
  variables:
    - name: labels
      expression: namespaceObject.metadata.?labels.orValue({})
    - name: entersThisQueue
      expression: >-
        request.resource.resource == 'pods' || has(object.spec.queue)
        || variables.labels[?'tallyard.dev/queue'].orValue('default') == params.metadata.name
    - name: isSelected
      expression: >-
        params.spec.namespaceSelector.?matchLabels.orValue({}).all(key, value,
          key in variables.labels && variables.labels[key] == value)
        && params.spec.namespaceSelector.?matchExpressions.orValue([]).all(term,
          (term.operator in ['In', 'Exists']) == (term.key in variables.labels
            && (term.operator in ['Exists', 'DoesNotExist'] || variables.labels[term.key] in term.values)))
  validations:
    - expression: "!variables.entersThisQueue || variables.isSelected"
      reason: Forbidden
      messageExpression: >-
        'namespace ' + request.namespace + ' may not use queue ' + params.metadata.name
        + ': its labels do not match the namespaceSelector of that queue'
{{- $resources := list "containerrequests" }}
{{- if .Values.admission.checkQueueOfPods }}
{{- $resources = append $resources "pods" }}
{{- end }}
{{- range $resources }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: tallyard-queue-access-{{ . }}
  labels: {{- include "tallyard.labels" $ | nindent 4 }}
spec:
  policyName: tallyard-queue-access
  validationActions: [Deny]
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
  matchResources:
    resourceRules:
      - {apiGroups: ["*"], apiVersions: ["*"], operations: ["*"], resources: [{{ . }}]}
    {{- if eq . "pods" }}
    # Other pods skip the policy, and with it the cost for each queue.
    objectSelector:
      matchExpressions:
        - {key: tallyard.dev/queue, operator: Exists}
        - {key: tallyard.dev/request, operator: DoesNotExist}
    {{- end }}
{{- end }}
{{- end }}
