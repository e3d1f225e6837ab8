{{- /*
Objects are named `tallyard` whatever the release is called. Two ledgers for one cluster would each give away the
same room, and with fixed names Helm refuses a second release.
*/ -}}

{{- define "tallyard.labels" -}}
app.kubernetes.io/name: tallyard
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end }}

{{- define "tallyard.controllerSelector" -}}
app.kubernetes.io/name: tallyard
app.kubernetes.io/component: controller
{{- end }}

{{- /* The fields that the containers of the controller, the self-test and the cleanup have in common. */}}
{{- define "tallyard.container" -}}
{{- with .Values.image -}}
{{- if .digest -}}
image: {{ printf "%s@%s" .repository .digest | quote }}
{{- else -}}
image: {{ printf "%s:%s" .repository (.tag | default $.Chart.AppVersion) | quote }}
{{- end }}
imagePullPolicy: {{ .pullPolicy }}
{{- end }}
terminationMessagePolicy: FallbackToLogsOnError
{{- range $field := list "resources" "securityContext" }}
{{- with get $.Values $field }}
{{ $field }}: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}

{{- /* The fields that their pods have in common. */}}
{{- define "tallyard.pod" -}}
enableServiceLinks: false
{{- with .Values.podSecurityContext }}
securityContext: {{- toYaml . | nindent 2 }}
{{- end }}
{{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
{{- with get $.Values $field }}
{{ $field }}: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}

{{- /* The self-test's rights exist only while it runs. */}}
{{- define "tallyard.selfTestRightsMetadata" -}}
name: tallyard-self-test
labels: {{- include "tallyard.labels" . | nindent 2 }}
annotations:
  helm.sh/hook: test
  helm.sh/hook-weight: "-1"
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded,hook-failed
{{- end }}

{{- /* So do the cleanup's. */}}
{{- define "tallyard.cleanupRightsMetadata" -}}
name: tallyard-cleanup
labels: {{- include "tallyard.labels" . | nindent 2 }}
annotations:
  helm.sh/hook: post-delete
  helm.sh/hook-weight: "-1"
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded,hook-failed
{{- end }}

{{- /* CEL: whether the requester is the controller or is exempted. */}}
{{- define "tallyard.isExempt" -}}
{{- $controller := printf "system:serviceaccount:%s:tallyard" .Release.Namespace -}}
(request.userInfo.username in {{ prepend .Values.admission.exempt.users $controller | toJson }}
{{- with .Values.admission.exempt.groups }} || request.userInfo.?groups.orValue([]).exists(group, group in {{ toJson . }}){{ end -}}
)
{{- end }}

{{- /* CEL: the annotations that the ledger is rebuilt from. They are those of crds/src/keys.rs that users do not set. */}}
{{- define "tallyard.ledgerAnnotations" -}}
['tallyard.dev/charged-to', 'tallyard.dev/leader-term', 'tallyard.dev/container', 'tallyard.dev/cause', 'tallyard.dev/assumed-released', 'tallyard.dev/resize-state']
{{- end }}

{{- /* The binding that puts a policy in force. It takes context and name, and perhaps annotations and paramRef. */}}
{{- define "tallyard.policyBinding" -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ .name }}
  labels: {{- include "tallyard.labels" .context | nindent 4 }}
  {{- with .annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  policyName: {{ .name }}
  validationActions: [Deny]
  {{- with .paramRef }}
  paramRef: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
