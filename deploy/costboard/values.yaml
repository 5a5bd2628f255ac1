image:
  repository: "" # required: where you pushed the image that the Dockerfile builds
  tag: "" # default: the chart's appVersion
  pullSecrets: [] # names

# Required: the address that people open, such as https://costs.example.com.
url: ""
# The networks that the load balancer connects from, such as the VPC's. Required with an https address.
trustedProxies: []

# A Secret that you create, with the keys secret-key, database-url and redis-password.
# With redis.bundled off, redis-url takes the place of redis-password. With mail.from set, add email-url.
# With oidc.issuer set, add oidc-client-secret.
existingSecret: costboard
# A Secret whose key `config` is a kubeconfig, for clusters that are reached neither in-cluster nor by their EKS name.
kubeconfigSecret: ""

serviceAccount:
  roleArn: "" # the IAM role, through IRSA
  annotations: {}
rbac:
  create: true # lets Costboard read the cluster that it runs in

mail:
  from: "" # such as "Costboard <costs@example.com>"; without it no mail is sent

oidc:
  issuer: "" # such as https://example.okta.com; it turns single sign-on on
  clientId: ""
  passwords: true # false leaves single sign-on as the only way in

# The configuration file, which a Job applies after each install and upgrade: `--set-file config=costboard.yaml`, or
# `config: |` and its text. Without the bar, Helm would read an account 012345678901 as a number, and `no` as false.
config:
apply:
  prune: false # also remove what the file does not list
  secret: "" # a Secret that you create, with a key for each variable that the file names
  resources: {cpu: 250m, memory: 768Mi}

maxUploadMiB: 256 # an upload is read in the web pod's memory
env: {} # more settings, such as COSTBOARD_SNAPSHOT_SECONDS: 300

ingress:
  enabled: false
  className: alb
  # Unless this is internet-facing, the load balancer is internal: it can be reached only from inside the VPC.
  scheme: ""
  # It needs a certificate for the host of `url` in AWS Certificate Manager. Without an ARN, the controller looks for one.
  certificateArn: ""
  annotations:
    alb.ingress.kubernetes.io/target-type: ip # the only kind that reaches Fargate
    alb.ingress.kubernetes.io/listen-ports: '[{"HTTP": 80}, {"HTTPS": 443}]'
    alb.ingress.kubernetes.io/ssl-redirect: "443"
    alb.ingress.kubernetes.io/healthcheck-path: /readyz
  tlsSecret: "" # for a controller that takes its certificate from a Secret

# Fargate adds 256 MiB to a pod's request and rounds up, so each of these fills a Fargate size exactly.
# A limit equals its request.
web:
  replicas: 1
  resources: {cpu: 500m, memory: 1792Mi}
  bind: 0.0.0.0:8000 # "[::]:8000" on an IPv6 cluster
worker:
  replicas: 1
  resources: {cpu: 500m, memory: 1792Mi}
beat:
  resources: {cpu: 250m, memory: 256Mi}
migrate:
  resources: {cpu: 250m, memory: 768Mi}
redis:
  bundled: true # it holds nothing of value, so it needs no volume
  image: redis:7
  resources: {cpu: 250m, memory: 256Mi}

monitoring:
  serviceMonitor: false # this and the next need the Prometheus Operator
  alertRules: false # those of alerts.yaml
  tokenSecret: costboard-metrics # a Secret that you create; its key `token` is from `costboard token create`
  labels: {} # by which your Prometheus selects those two, such as release: kube-prometheus-stack
  dashboard: false # dashboard.json, as a ConfigMap for Grafana's sidecar
  dashboardLabels: {grafana_dashboard: "1"}

# A Service that adds a token to OpenCost's routes, for `kubectl cost`. Whoever can reach it reads what the token reads.
opencost:
  enabled: false
  # Where `kubectl cost --opencost` looks. Create the namespace, with the Secret and any pull secrets in it.
  namespace: opencost
  name: opencost
  tokenSecret: costboard-token # its key `token` is from `costboard token create`
  allowOrigin: "" # a site whose pages may read it, such as https://backstage.example.com
  resources: {cpu: 250m, memory: 256Mi}

podLabels: {} # such as those that a Fargate profile selects
podAnnotations: {}
nodeSelector: {}
tolerations: []
