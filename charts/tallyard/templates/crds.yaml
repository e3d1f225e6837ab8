{{- /* Templates, because Helm never upgrades what is in a chart's crds/ directory. */}}
{{- if .Values.crds.install }}
{{- $metadata := dict
  "labels" (include "tallyard.labels" . | fromYaml)
  "annotations" (dict "helm.sh/resource-policy" "keep")
}}
{{- range $path, $_ := .Files.Glob "files/crds/*.yaml" }}
---
{{ merge ($.Files.Get $path | fromYaml) (dict "metadata" (deepCopy $metadata)) | toYaml }}
{{- else }}
{{- fail "files/crds has no manifests: it must be a symbolic link to the repository's crds/manifests" }}
{{- end }}
{{- end }}
