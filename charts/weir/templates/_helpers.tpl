{{- define "weir.name" -}}
{{- if contains "weir" .Release.Name }}{{ .Release.Name | trunc 40 | trimSuffix "-" }}{{ else }}{{ .Release.Name | trunc 35 | trimSuffix "-" }}-weir{{ end -}}
{{- end }}

{{- define "weir.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{- define "weir.tlsSecret" -}}
{{ .Values.tls.existingSecret | default (printf "%s-controller-tls" (include "weir.name" .)) }}
{{- end }}

{{- define "weir.controllerHost" -}}
{{ include "weir.name" . }}-controller.{{ .Release.Namespace }}.svc
{{- end }}

{{/* Takes (list $ "component"). */}}
{{- define "weir.labels" -}}
app.kubernetes.io/name: weir
app.kubernetes.io/instance: {{ (first .).Release.Name }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* What every pod of the installation has in its environment, as a JSON object. */}}
{{- define "weir.env" -}}
{{- $env := dict }}
{{- if eq .Values.logs.format "json" }}{{ $_ := set $env "WEIR_LOG_FORMAT" "json" }}{{ end }}
{{- with .Values.tracing.endpoint }}{{ $_ := set $env "OTEL_EXPORTER_OTLP_ENDPOINT" . }}{{ end }}
{{- toJson $env }}
{{- end }}

{{/* Takes (list $ "component"). */}}
{{- define "weir.metadata" -}}
name: {{ include "weir.name" (first .) }}-{{ last . }}
namespace: {{ (first .).Release.Namespace }}
labels: {{- include "weir.labels" . | nindent 2 }}
{{- end }}

{{/* Takes (list $ "component"). */}}
{{- define "weir.pod" -}}
{{- $root := first . }}
{{- $own := get $root.Values (last .) -}}
serviceAccountName: {{ include "weir.name" $root }}-{{ last . }}
enableServiceLinks: false
imagePullSecrets: {{ toJson $root.Values.image.pullSecrets }}
{{- range $key := list "nodeSelector" "tolerations" "priorityClassName" }}
{{- with get $own $key }}
{{ $key }}: {{ toJson . }}
{{- end }}
{{- end }}
affinity:
  podAntiAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
      - weight: 100
        podAffinityTerm:
          topologyKey: kubernetes.io/hostname
          labelSelector:
            matchLabels: {{- include "weir.labels" . | nindent 14 }}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "weir.container" -}}
image: {{ include "weir.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
readinessProbe:
  httpGet: {path: /readyz, port: http}
  periodSeconds: 2
  timeoutSeconds: 5
livenessProbe:
  httpGet: {path: /healthz, port: http}
  timeoutSeconds: 5
  failureThreshold: 6
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* Takes (list $ "component"). */}}
{{- define "weir.disruptionBudget" -}}
{{- if gt (int (get (first .).Values (last .)).replicas) 1 -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "weir.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "weir.labels" . | nindent 6 }}
{{- end }}
{{- end }}

{{/* A role and its binding. Takes (list $ "component" "suffix of the name" "namespace, or none for all" rules). */}}
{{- define "weir.grant" -}}
{{- $root := first . }}
{{- $account := printf "%s-%s" (include "weir.name" $root) (index . 1) }}
{{- $metadata := dict "name" (print $account (index . 2)) }}
{{- $kind := "ClusterRole" }}
{{- with index . 3 }}{{ $kind = "Role" }}{{ $_ := set $metadata "namespace" . }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{ toJson $metadata }}
rules: {{- last . | trim | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{ toJson $metadata }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $metadata.name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $account }}, namespace: {{ $root.Release.Namespace }}}
{{- end }}
