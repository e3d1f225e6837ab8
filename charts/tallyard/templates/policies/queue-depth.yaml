{{- if .Values.admission.enabled }}
# A policy sees one other queue at a time, so it goes by the depth that the controller has published for the parent.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: tallyard-queue-depth
  labels: {{- include "tallyard.labels" . | nindent 4 }}
spec:
  # The controller checks the depth again.
  failurePolicy: Ignore
  paramKind: {apiVersion: tallyard.dev/v1alpha1, kind: Queue}
  matchConstraints:
    resourceRules:
      - apiGroups: [tallyard.dev]
        apiVersions: [v1alpha1]
        operations: [CREATE, UPDATE]
        resources: [queues]
  matchConditions:
    - name: is-the-new-parent
      expression: >-
        object.spec.?parent.orValue('') == params.metadata.name
        && (request.operation == 'CREATE' || object.spec.?parent != oldObject.spec.?parent)
  validations:
    - expression: params.?status.?depth.orValue(0) < 16
      messageExpression: "'spec.parent: queues may be 16 levels deep, and ' + params.metadata.name + ' is at the last'"
---
{{- $everyQueue := dict "selector" dict "parameterNotFoundAction" "Allow" }}
{{ include "tallyard.policyBinding" (dict "context" . "name" "tallyard-queue-depth" "paramRef" $everyQueue) }}
{{- end }}
