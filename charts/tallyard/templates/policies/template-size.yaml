{{- if .Values.admission.enabled }}
# A CRD's own rules cannot see into a template, which has no schema.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: tallyard-template-size
  labels: {{- include "tallyard.labels" . | nindent 4 }}
spec:
  # The controller checks the size again.
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - apiGroups: [tallyard.dev]
        apiVersions: [v1alpha1]
        operations: [CREATE, UPDATE]
        resources: [containerrequests]
  matchConditions:
    - name: template-is-new
      expression: request.operation == 'CREATE' || object.spec.template != oldObject.spec.template
  validations:
    # CEL cannot write JSON, and its own notation for a map is about as long.
    - expression: size(bytes('%s'.format([dyn(object.spec.template)]))) <= 256 * 1024
      message: spec.template is larger than 256 KiB, and every pod would carry a copy; move its data to a ConfigMap
---
{{ include "tallyard.policyBinding" (dict "context" . "name" "tallyard-template-size") }}
{{- end }}
