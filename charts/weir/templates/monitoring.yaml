{{- $monitoring := .Values.monitoring }}
{{- $metadata := dict "name" (include "weir.name" .) "namespace" .Release.Namespace }}
{{- $selected := merge (dict "labels" $monitoring.labels) $metadata }}
{{- if $monitoring.monitors }}
{{- $component := dict "sourceLabels" (list "__meta_kubernetes_pod_label_app_kubernetes_io_component") "targetLabel" "weir_component" }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{ toJson $selected }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: weir, app.kubernetes.io/instance: {{ quote .Release.Name }}}
  endpoints:
    - port: http
      interval: {{ $monitoring.interval }}
      # The controller's `namespace` labels are those of the resources that it reports on.
      honorLabels: true
      relabelings: [{{ toJson $component }}]
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{ toJson $selected }}
spec:
  namespaceSelector: {{ empty .Values.namespaces | ternary (dict "any" true) (dict "matchNames" .Values.namespaces) | toJson }}
  selector:
    matchLabels: {app.kubernetes.io/managed-by: weir}
  podMetricsEndpoints:
    - port: http
      interval: {{ $monitoring.interval }}
      relabelings: [{{ toJson $component }}]
      # A pipeline chooses its own image, so `namespace` is the one that Kubernetes gives, not the one that the pod says.
      metricRelabelings: [{action: labeldrop, regex: exported_namespace}]
{{- end }}
{{- if $monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{ toJson $selected }}
spec: {{- .Files.Get "monitoring/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if $monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $metadata.name }}-dashboard
  namespace: {{ .Release.Namespace }}
  labels: {{ toJson $monitoring.dashboardLabels }}
data:
  weir.json: | {{- .Files.Get "monitoring/dashboard.json" | nindent 4 }}
{{- end }}
