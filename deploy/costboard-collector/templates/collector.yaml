{{- if not (regexMatch "^https?://[^/]+/?$" .Values.url) }}
{{- fail "Set url to the server's address, such as https://costs.example.com, without a path." }}
{{- end }}
{{- if and (hasPrefix "http:" .Values.url) (not .Values.allowHttp) }}
{{- fail "Over http:// the token would travel unencrypted. Use https://, or set allowHttp." }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "collector.name" . }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "collector.selector" . | nindent 4 }}
spec:
  replicas: 1
  # Two at once count nothing twice, while a pause between them could lose events.
  strategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}
  minReadySeconds: 30 # one that is refused at its start stops before then, and so never replaces one that works
  selector:
    matchLabels: {{- include "collector.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "collector.selector" . | nindent 8 }}
        {{- range $name, $value := .Values.podLabels }}
        {{ $name }}: {{ toString $value | quote }}
        {{- end }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      serviceAccountName: {{ include "collector.name" . }}
      enableServiceLinks: false # they would add variables named COSTBOARD_*
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      volumes:
        - {name: token, secret: {secretName: {{ quote .Values.existingSecret }}, defaultMode: 0440}}
        {{- with .Values.caConfigMap }}
        - {name: authority, configMap: {name: {{ quote . }}}}
        {{- end }}
      containers:
        - name: collector
          image: {{ required "Set image.repository to where the server's image is." .Values.image.repository }}:{{ default .Chart.AppVersion .Values.image.tag }}
          command:
            - costboard
            - collect
            - {{ required "Set cluster to this cluster's name on the server." (toString .Values.cluster) | quote }}
            - {{ printf "--to=%s" .Values.url | quote }}
            - --in-cluster
            - --backlog-mib={{ int .Values.backlogMiB }}
            {{- if .Values.allowHttp }}
            - --allow-http
            {{- end }}
          env:
            - {name: COSTBOARD_TOKEN_FILE, value: /etc/costboard/token/token}
            {{- if .Values.caConfigMap }}
            - {name: REQUESTS_CA_BUNDLE, value: /etc/costboard/authority/ca.crt}
            {{- end }}
            {{- range $name, $value := .Values.env }}
            - {name: {{ quote $name }}, value: {{ kindIs "string" $value | ternary $value (toJson $value) | quote }}}
            {{- end }}
          volumeMounts:
            - {name: token, mountPath: /etc/costboard/token, readOnly: true}
            {{- if .Values.caConfigMap }}
            - {name: authority, mountPath: /etc/costboard/authority, readOnly: true}
            {{- end }}
          resources:
            requests: {{ toJson .Values.resources }}
            limits: {memory: {{ quote .Values.resources.memory }}}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
