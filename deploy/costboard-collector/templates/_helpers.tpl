{{- define "collector.name" -}}
{{ ternary .Release.Name (printf "%s-collector" .Release.Name) (contains "collector" .Release.Name) | trunc 55 | trimSuffix "-" }}
{{- end }}

{{- define "collector.selector" -}}
app.kubernetes.io/name: costboard-collector
app.kubernetes.io/instance: {{ quote .Release.Name }}
app.kubernetes.io/component: collector
{{- end }}
