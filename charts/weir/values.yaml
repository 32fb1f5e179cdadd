image:
  # The one image that the controller, the gateway and the workers run.
  repository: weir
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # Such as [{name: registry}]. Each namespace that runs pipelines needs these Secrets too.
  pullSecrets: []

# Where tables and unit logs go, for resources that name no storage. Each namespace gets <url>/<namespace>.
storage:
  # Such as s3://lake/weir, or gs:// or az://. Without one, each namespace gets a volume claim and its pods share a node.
  url: ""
  endpoint: ""
  region: ""
  account: ""
  # A Secret that each namespace has its own copy of, so that each can be held to its own prefix.
  secretRef:
    name: ""
  workloadIdentity: false
  # The claim that is made when there is no URL.
  claim:
    size: 10Gi
    storageClassName: ""

tls:
  # A Secret with tls.crt, tls.key and ca.crt for the controller's Service. Without one the chart makes its own, and
  # keeps it across upgrades. Give one if you render the chart with `helm template`, as Argo CD does.
  existingSecret: ""

controller:
  resources:
    requests: {cpu: 50m, memory: 64Mi}

gateway:
  resources:
    requests: {cpu: 50m, memory: 64Mi}
  service:
    type: ClusterIP
    port: 8080
