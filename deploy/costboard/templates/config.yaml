{{- with .Values.config }}
{{- $apply := list $ "apply" -}}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "costboard.metadata" (list $ "config") | nindent 2 }}
data:
  costboard.yaml: {{ kindIs "string" . | ternary . (toYaml .) | quote }}
---
# A file that is refused changes nothing, and fails the release. This Job's log then says why.
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "costboard.metadata" $apply | nindent 2 }}
  annotations:
    helm.sh/hook: post-install,post-upgrade,post-rollback
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  backoffLimit: 1
  ttlSecondsAfterFinished: 3600
  template:
    {{- include "costboard.pod" $apply | nindent 4 }}
          command: [costboard, config, apply, /etc/costboard/config/costboard.yaml{{ if $.Values.apply.prune }}, --prune{{ end }}]
          {{- with $.Values.apply.secret }}
          envFrom: [{secretRef: {name: {{ quote . }}}}]
          {{- end }}
{{- end }}
