image:
  # The one image that the controller, the gateway and the workers run.
  repository: weir
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # Such as [{name: registry}]. Each namespace that runs pipelines needs these Secrets too.
  pullSecrets: []

# The namespaces to serve, which must exist. Weir then has rights only in those. None means the whole cluster.
namespaces: []

crds:
  # Install and upgrade the CRDs with the release. `helm uninstall` leaves them either way.
  install: true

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
  # One leads, and the others stand by.
  replicas: 2
  resources:
    requests: {cpu: 50m, memory: 64Mi}
  nodeSelector: {}
  tolerations: []
  priorityClassName: ""

gateway:
  replicas: 1
  resources:
    requests: {cpu: 50m, memory: 64Mi}
  nodeSelector: {}
  tolerations: []
  priorityClassName: ""
  service:
    type: ClusterIP
    port: 8080

# The way to the gateway from outside. It always has TLS, since callers send their tokens.
ingress:
  enabled: false
  host: ""
  className: ""
  annotations: {}
  # The default is <release>-gateway-tls.
  tlsSecret: ""

# Limits who may call Weir's pods. What they may call is left open. Each list holds a NetworkPolicy's `from` entries.
networkPolicy:
  enabled: false
  # Where to guard workers and databases. The default is `namespaces` or, without those, the release's own.
  namespaces: []
  # Who may call the gateway. None means anyone.
  clients: []
  # Who may scrape metrics, such as [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}}].
  scrapers: []
  # Who may call the ports that a pipeline's nodes listen on, besides the pods of its own namespace.
  senders: []

logs:
  # Or json, for one object a line.
  format: text

tracing:
  # A collector that takes OTLP over HTTP, such as http://collector.monitoring:4318.
  endpoint: ""

monitoring:
  # A ServiceMonitor for the controller and the gateway, and a PodMonitor for workers and databases.
  monitors: false
  interval: 30s
  # A PrometheusRule. It and the monitors need the Prometheus operator's CRDs.
  alerts: false
  # Those by which your Prometheus selects them, such as {release: prometheus}.
  labels: {}
  # A ConfigMap for Grafana's sidecar.
  dashboard: false
  dashboardLabels: {grafana_dashboard: "1"}
