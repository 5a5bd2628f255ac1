{{- if .Values.opencost.enabled }}
{{- $opencost := list . "opencost" }}
{{- $values := .Values.opencost }}
{{- $metadata := include "costboard.metadata" $opencost | fromYaml }}
{{- $_ := set $metadata "namespace" ($values.namespace | default .Release.Namespace) -}}
apiVersion: apps/v1
kind: Deployment
metadata: {{ toJson $metadata }}
spec:
  replicas: 1
  selector:
    matchLabels: {{- include "costboard.selector" $opencost | nindent 6 }}
  template:
    {{- include "costboard.pod" $opencost | nindent 4 }}
          image: {{ include "costboard.image" . }}
          command:
            - gunicorn
            - --bind={{ regexReplaceAll ":[0-9]+$" .Values.web.bind "" }}:9003
            - --threads=8
            - --limit-request-line=8190
            - --no-control-socket
            - costboard.opencost.proxy
          env:
            - {name: COSTBOARD_UPSTREAM, value: "http://{{ include "costboard.name" . }}-web.{{ .Release.Namespace }}.svc:80"}
            - {name: COSTBOARD_TOKEN_FILE, value: /etc/costboard/token/token}
            - {name: COSTBOARD_ALLOW_ORIGIN, value: {{ quote $values.allowOrigin }}}
          ports: [{name: http, containerPort: 9003}]
          readinessProbe: {tcpSocket: {port: http}}
          volumeMounts:
            - {name: scratch, mountPath: /tmp}
            - {name: token, mountPath: /etc/costboard/token, readOnly: true}
      volumes:
        - {name: scratch, emptyDir: {}}
        - {name: token, secret: {secretName: {{ quote $values.tokenSecret }}, items: [{key: token, path: token}]}}
---
apiVersion: v1
kind: Service
metadata: {{ set $metadata "name" $values.name | toJson }}
spec:
  selector: {{- include "costboard.selector" $opencost | nindent 4 }}
  # The same number as the pod's, since `kubectl cost` forwards to the pod by the Service's.
  ports: [{name: http, port: 9003, targetPort: http}]
{{- end }}
