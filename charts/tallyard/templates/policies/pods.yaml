{{- if .Values.admission.enabled }}
# The API server converts a pod anew for each policy that it passes, so all that guards Tallyard's pods is in one.
# The finalizer is not guarded: a pod that vanishes without it stays charged, like any force-deleted plain pod.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: tallyard-pods
  labels: {{- include "tallyard.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        # Labels and annotations can be written through pods/status too.
        resources: [pods, pods/status, pods/resize]
  matchConditions:
    - name: is-tallyards
      expression: object.spec.?schedulerName.orValue('') == 'tallyard'
    - name: is-not-exempt
      expression: {{ printf "!%s" (include "tallyard.isExempt" .) | quote }}
    - name: is-not-the-kubelets-report
      expression: >-
        request.?subResource.orValue('') != 'status' || !request.userInfo.username.startsWith('system:node:')
    # A request that matches is converted three times more, so an ordinary new pod stops here.
    - name: is-not-plainly-harmless
      expression: >-
        request.operation != 'CREATE' || has(object.spec.nodeName)
        || object.metadata.?annotations.orValue({}).exists(key, key.startsWith('tallyard.dev/'))
        || object.metadata.?labels.orValue({}).exists(key, key in ['tallyard.dev/request', 'tallyard.dev/index'])
  variables:
    - name: isNew
      expression: request.operation == 'CREATE'
    - name: labels
      expression: object.metadata.?labels.orValue({})
    - name: oldLabels
      expression: "variables.isNew ? {} : oldObject.metadata.?labels.orValue({})"
    - name: annotations
      expression: object.metadata.?annotations.orValue({})
    - name: oldAnnotations
      expression: "variables.isNew ? {} : oldObject.metadata.?annotations.orValue({})"
    - name: changedAnnotations
      expression: >-
        {{ include "tallyard.ledgerAnnotations" . }}
        .filter(key, variables.annotations[?key] != variables.oldAnnotations[?key])
    - name: changedLabels
      expression: >-
        (variables.labels.filter(key, variables.labels[?key] != variables.oldLabels[?key])
          + variables.oldLabels.filter(key, !(key in variables.labels)))
        .filter(key, key.startsWith('tallyard.dev/') || key.startsWith('tag.tallyard.dev/'))
    - name: requests
      expression: >-
        ([object.spec] + object.spec.containers + object.spec.?initContainers.orValue([]))
        .map(part, part.?resources.?requests.orValue({}))
    - name: oldRequests
      expression: >-
        ([oldObject.spec] + oldObject.spec.containers + oldObject.spec.?initContainers.orValue([]))
        .map(part, part.?resources.?requests.orValue({}))
  validations:
    - expression: "!variables.isNew || object.spec.?nodeName.orValue('') == ''"
      reason: Forbidden
      message: a pod of Tallyard's may not set spec.nodeName, which would skip its queue; use a nodeSelector
    - expression: size(variables.changedAnnotations) == 0
      reason: Forbidden
      messageExpression: >-
        'the annotation ' + variables.changedAnnotations[0] + ' is part of the ledger, and only Tallyard writes it'
    - expression: "!variables.changedLabels.exists(key, key in ['tallyard.dev/request', 'tallyard.dev/index'])"
      reason: Forbidden
      message: only Tallyard writes the labels tallyard.dev/request and tallyard.dev/index
    # A plain pod that still waits may be moved to another queue.
    - expression: >-
        variables.isNew || size(variables.changedLabels) == 0
        || (!has(oldObject.spec.nodeName) && !('tallyard.dev/container' in variables.oldAnnotations))
      reason: Forbidden
      messageExpression: >-
        'the label ' + variables.changedLabels[0] + ' cannot change on a pod that is bound or belongs to a request'
    - expression: >-
        request.?subResource.orValue('') != 'resize'
        || variables.requests.all(index, requests, requests.all(name, amount,
          !quantity(amount).isGreaterThan(quantity(variables.oldRequests[index][?name].orValue('0')))))
      reason: Forbidden
      message: >-
        growing a pod through pods/resize would skip its queue's limits; use `kubectl tallyard resize`
---
{{ include "tallyard.policyBinding" (dict "context" . "name" "tallyard-pods") }}
{{- end }}
