{{- $values := .Values.monitoring }}
{{- $metadata := include "costboard.metadata" (list . "monitoring") | fromYaml }}
{{- if $values.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{ merge (deepCopy $metadata) (dict "labels" $values.labels) | toJson }}
spec:
  selector:
    matchLabels: {{- include "costboard.selector" (list . "web") | nindent 6 }}
  endpoints:
    - port: http
      path: /metrics
      interval: 60s
      scrapeTimeout: 30s
      authorization:
        credentials: {name: {{ quote $values.tokenSecret }}, key: token}
      # The web pod's own namespace would replace a workload's, and be given to idle, which has none.
      relabelings:
        - {action: labeldrop, regex: namespace|pod|container}
{{- end }}
{{- if $values.alertRules }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{ merge (deepCopy $metadata) (dict "labels" $values.labels) | toJson }}
spec: {{- .Files.Get "alerts.yaml" | nindent 2 }}
{{- end }}
{{- if $values.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "costboard.metadata" (list . "dashboard") | nindent 2 }}
    {{- range $name, $value := $values.dashboardLabels }}
    {{ $name }}: {{ toString $value | quote }}
    {{- end }}
data:
  costboard.json: {{ .Files.Get "dashboard.json" | quote }}
{{- end }}
