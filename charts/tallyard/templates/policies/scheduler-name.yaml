{{- if .Values.admission.enabled }}
# Does nothing until a namespace is labelled. Elsewhere a tenant can avoid every queue by naming another scheduler.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: tallyard-scheduler-name
  labels: {{- include "tallyard.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchLabels: {tallyard.dev/required: "true"}
      # The controller cannot schedule itself.
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [{{ .Release.Namespace | quote }}]}
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [pods]
  validations:
    - expression: {{ printf "object.spec.?schedulerName.orValue('') == 'tallyard' || %s" (include "tallyard.isExempt" .) | quote }}
      reason: Forbidden
      message: "this namespace has the label tallyard.dev/required, so its pods must set schedulerName: tallyard"
---
{{ include "tallyard.policyBinding" (dict "context" . "name" "tallyard-scheduler-name") }}
{{- end }}
