{{- /*
An API server stops its cache of Leases when the last policy that uses it goes, and does not start it again. A later
install would then be judged by a Lease of the past, so an uninstall keeps this policy, and turning it off only
makes it match nothing.
*/}}
{{- $keep := dict "helm.sh/resource-policy" "keep" }}
{{- $term := "object.metadata.?annotations[?'tallyard.dev/leader-term'].orValue('')" }}
{{- /* The cache may lag behind a new leader, so a higher term passes. */}}
{{- $isCurrent := printf "(%s == '' || int(%s) >= params.spec.?leaseTransitions.orValue(0))" $term $term }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: tallyard-bindings
  labels: {{- include "tallyard.labels" . | nindent 4 }}
  annotations: {{- toYaml $keep | nindent 4 }}
spec:
  # The Lease is looked up before the match conditions, so failing on that would stop other schedulers too.
  failurePolicy: Ignore
  paramKind: {apiVersion: coordination.k8s.io/v1, kind: Lease}
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [pods/binding, bindings]
  matchConditions:
    {{- if not .Values.admission.enabled }}
    - {name: is-enabled, expression: "false"}
    {{- end }}
    # A Binding does not say whose its pod is. Its annotations are copied to the pod.
    - name: writes-the-ledger
      expression: >-
        has(object.metadata.annotations)
        && {{ include "tallyard.ledgerAnnotations" . }}.exists(key, key in object.metadata.annotations)
    # A request that matches is converted for CEL three times more, so a good one stops here.
    - name: will-be-refused
      expression: {{ printf "!(%s && %s)" (include "tallyard.isExempt" .) $isCurrent | quote }}
  validations:
    - expression: {{ include "tallyard.isExempt" . | quote }}
      reason: Forbidden
      message: this Binding's annotations are part of the ledger, and only Tallyard writes them
    - expression: {{ $isCurrent | quote }}
      reason: Forbidden
      messageExpression: >-
        'this Binding is from a former leader: its term is ' + {{ $term }}
        + ', and the Lease is at ' + string(params.spec.leaseTransitions)
---
{{- $lease := dict "name" "tallyard" "namespace" .Release.Namespace "parameterNotFoundAction" "Allow" }}
{{ include "tallyard.policyBinding" (dict "context" . "name" "tallyard-bindings" "annotations" $keep "paramRef" $lease) }}
