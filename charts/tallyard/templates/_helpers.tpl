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

{{- /* The fields that the controller's container and the self-test's have in common. */}}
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
