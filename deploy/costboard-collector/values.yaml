image:
  repository: "" # required: the same image as the server's
  tag: "" # default: the chart's appVersion
  pullSecrets: [] # names

url: "" # required: the server, such as https://costs.example.com
cluster: "" # required: this cluster's name on the server
allowHttp: false # true lets the token travel unencrypted, as within a service mesh

# A Secret that you create, with the key token, from `costboard token create NAME --upload-to CLUSTER`.
existingSecret: costboard-collector
# A ConfigMap whose key ca.crt is the authority of the server's certificate, if that is no public one.
caConfigMap: ""

rbac:
  create: true # lets it list and watch what costs are worked out from, and nothing else

backlogMiB: 16 # of batches, kept in memory while the server is away
env: {} # such as HTTPS_PROXY and NO_PROXY

# Enough for 10,000 pods, and Fargate's smallest size. The memory is a limit too.
resources: {cpu: 50m, memory: 256Mi}

podLabels: {} # such as those that a Fargate profile selects
podAnnotations: {}
nodeSelector: {}
tolerations: []
