{{- define "tallyard.monitoringMetadata" -}}
name: {{ .name }}
namespace: {{ .context.Release.Namespace | quote }}
labels: {{- merge (dict) (include "tallyard.labels" .context | fromYaml) (.labels | default dict) | toYaml | nindent 2 }}
{{- end }}

{{- with .Values.monitoring }}
{{- if or .service .serviceMonitor.enabled }}
{{- $selector := include "tallyard.controllerSelector" $ | fromYaml }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "tallyard.monitoringMetadata" (dict "context" $ "name" "tallyard-metrics" "labels" $selector) | nindent 2 }}
spec:
  selector: {{- toYaml $selector | nindent 4 }}
  ports:
    - {name: http, port: 8080, targetPort: http}
{{- end }}
{{- if .serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "tallyard.monitoringMetadata" (dict "context" $ "name" "tallyard" "labels" .serviceMonitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "tallyard.controllerSelector" $ | nindent 6 }}
  endpoints:
    - {port: http, path: /metrics}
{{- end }}
{{- if .alerts.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "tallyard.monitoringMetadata" (dict "context" $ "name" "tallyard" "labels" .alerts.labels) | nindent 2 }}
spec: {{- $.Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "tallyard.monitoringMetadata" (dict "context" $ "name" "tallyard-dashboard" "labels" .dashboard.labels) | nindent 2 }}
data:
  tallyard.json: {{ $.Files.Get "files/dashboard.json" | quote }}
{{- end }}
{{- end }}
