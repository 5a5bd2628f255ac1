{{- define "costboard.name" -}}
{{ ternary .Release.Name (printf "%s-costboard" .Release.Name) (contains "costboard" .Release.Name) | trunc 55 | trimSuffix "-" }}
{{- end }}

{{/* These three take a list: the root, and a component's name. */}}
{{- define "costboard.selector" -}}
app.kubernetes.io/name: costboard
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "costboard.metadata" -}}
name: {{ include "costboard.name" (first .) }}-{{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels: {{- include "costboard.selector" . | nindent 2 }}
{{- end }}

{{/* A pod that meets the restricted Pod Security Standard, up to the middle of its one container. */}}
{{- define "costboard.pod" -}}
{{- $root := first . }}{{ $component := last . }}{{ $values := $root.Values }}
{{- $runsDjango := not (has $component (list "redis" "opencost")) -}}
metadata:
  labels:
    {{- include "costboard.selector" . | nindent 4 }}
    {{- range $name, $value := $values.podLabels }}
    {{ $name }}: {{ toString $value | quote }}
    {{- end }}
  annotations: {{ toJson $values.podAnnotations }}
spec:
  {{- if has $component (list "web" "worker") }}
  serviceAccountName: {{ include "costboard.name" $root }}
  {{- else }}
  automountServiceAccountToken: false
  {{- end }}
  restartPolicy: {{ ternary "Never" "Always" (has $component (list "migrate" "apply")) }}
  enableServiceLinks: false # they would add variables named COSTBOARD_*
  nodeSelector: {{ toJson $values.nodeSelector }}
  tolerations: {{ toJson $values.tolerations }}
  {{- with $values.image.pullSecrets }}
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
  {{- if $runsDjango }}
  volumes:
    - {name: scratch, emptyDir: {}}
    - {name: secrets, secret: {secretName: {{ quote $values.existingSecret }}}}
    {{- with $values.kubeconfigSecret }}
    - {name: kube, secret: {secretName: {{ quote . }}}}
    {{- end }}
    {{- if eq $component "apply" }}
    - {name: config, configMap: {name: {{ include "costboard.name" $root }}-config}}
    {{- end }}
  {{- end }}
  containers:
    - name: {{ $component }}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      {{- $resources := (get $values $component).resources | toJson }}
      resources: {requests: {{ $resources }}, limits: {{ $resources }}}
      {{- if $runsDjango }}
      {{- include "costboard.program" $root | nindent 6 }}
      {{- if eq $component "apply" }}
        - {name: config, mountPath: /etc/costboard/config, readOnly: true}
      {{- end }}
      {{- end }}
{{- end }}

{{- define "costboard.image" -}}
{{ required "Set image.repository to where you pushed the image." .Values.image.repository }}:{{ default .Chart.AppVersion .Values.image.tag }}
{{- end }}

{{/* It ends with the mounts, so that a pod can add one. */}}
{{- define "costboard.program" -}}
image: {{ include "costboard.image" . }}
env:
  {{- range $name, $value := mergeOverwrite (include "costboard.settings" . | fromYaml) .Values.env }}
  {{- /* As JSON, a large number keeps its digits. */}}
  - {name: {{ quote $name }}, value: {{ kindIs "string" $value | ternary $value (toJson $value) | quote }}}
  {{- end }}
volumeMounts:
  - {name: scratch, mountPath: /tmp}
  - {name: secrets, mountPath: /etc/costboard/secrets, readOnly: true}
  {{- if .Values.kubeconfigSecret }}
  - {name: kube, mountPath: /etc/costboard/kube, readOnly: true}
  {{- end }}
{{- end }}

{{- define "costboard.settings" -}}
{{- if not (regexMatch "^https?://[^/]+/?$" .Values.url) }}
{{- fail "Set url to the address that people open, such as https://costs.example.com, without a path." }}
{{- end }}
{{- if and (hasPrefix "https:" .Values.url) (not .Values.trustedProxies) }}
{{- fail "Set trustedProxies to the networks that the load balancer connects from, such as {10.0.0.0/16}." }}
{{- end -}}
COSTBOARD_URL: {{ quote .Values.url }}
COSTBOARD_TRUSTED_PROXIES: {{ join "," .Values.trustedProxies | quote }}
COSTBOARD_MAX_UPLOAD_MIB: {{ .Values.maxUploadMiB }}
COSTBOARD_HEARTBEAT_PATH: /tmp/heartbeat
COSTBOARD_SECRET_KEY_FILE: /etc/costboard/secrets/secret-key
DATABASE_URL_FILE: /etc/costboard/secrets/database-url
KUBECONFIG: /etc/costboard/kube/config
{{- if .Values.redis.bundled }}
REDIS_URL: redis://{{ include "costboard.name" . }}-redis:6379/0
REDIS_PASSWORD_FILE: /etc/costboard/secrets/redis-password
{{- else }}
REDIS_URL_FILE: /etc/costboard/secrets/redis-url
{{- end }}
{{- with .Values.oidc.issuer }}
COSTBOARD_OIDC_ISSUER: {{ quote . }}
COSTBOARD_OIDC_CLIENT_ID: {{ required "oidc.issuer needs oidc.clientId" $.Values.oidc.clientId | quote }}
COSTBOARD_OIDC_CLIENT_SECRET_FILE: /etc/costboard/secrets/oidc-client-secret
COSTBOARD_PASSWORDS: {{ quote $.Values.oidc.passwords }}
{{- end }}
{{- with .Values.mail.from }}
COSTBOARD_MAIL_FROM: {{ quote . }}
EMAIL_URL_FILE: /etc/costboard/secrets/email-url
{{- end }}
{{- end }}
