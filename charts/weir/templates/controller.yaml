{{- $name := printf "%s-controller" (include "weir.name" .) }}
{{- $installation := dict
  "namespace" .Release.Namespace
  "image" (include "weir.image" .)
  "imagePullPolicy" .Values.image.pullPolicy
  "imagePullSecrets" .Values.image.pullSecrets
  "claimSize" (toString .Values.storage.claim.size)
  "claimClass" (.Values.storage.claim.storageClassName | default nil)
  "controllerUrl" (printf "https://%s:8443" (include "weir.controllerHost" .))
  "tlsSecret" (include "weir.tlsSecret" .)
  "gatewayAccount" (printf "%s-gateway" (include "weir.name" .)) }}
{{- with .Values.storage }}
{{- if .url }}
{{- if not (regexMatch "^(s3|gs|az|ms)://" .url) }}{{ fail "storage.url must start with s3://, gs:// or az://; leave it empty for a volume claim in each namespace" }}{{ end }}
{{- $_ := set $installation "storage" (dict
  "url" .url
  "endpoint" (.endpoint | default nil)
  "region" (.region | default nil)
  "account" (.account | default nil)
  "secretRef" (ternary .secretRef nil (not (empty (.secretRef).name)))
  "workloadIdentity" .workloadIdentity) }}
{{- end }}
{{- end }}
{{- include "weir.account" (list . "controller") }}
---
# It cannot read Secrets: workers get theirs from the kubelet.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
rules:
  - {apiGroups: [weir.dev], resources: [pipelines, databases], verbs: [list, watch]}
  # Only those that were made for a test, and have been left behind.
  - {apiGroups: [weir.dev], resources: [pipelines], verbs: [delete]}
  - {apiGroups: [weir.dev], resources: [pipelineunits], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [weir.dev], resources: [pipelines/status, databases/status, pipelineunits/status], verbs: [patch]}
  - {apiGroups: [apps], resources: [deployments], verbs: [list, watch, create, patch]}
  - {apiGroups: [""], resources: [services], verbs: [create, patch]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [serviceaccounts], verbs: [get]}
  {{- if not .Values.storage.url }}
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get, create]}
  {{- end }}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "weir.labels" (list . "controller") | nindent 4 }}
spec:
  selector: {{- include "weir.labels" (list . "controller") | nindent 4 }}
  ports:
    - {name: grpc, port: 8443, targetPort: grpc}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "weir.labels" (list . "controller") | nindent 4 }}
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- include "weir.labels" (list . "controller") | nindent 6 }}
  template:
    metadata:
      labels: {{- include "weir.labels" (list . "controller") | nindent 8 }}
    spec:
      serviceAccountName: {{ $name }}
      {{- include "weir.pod" . | nindent 6 }}
      containers:
        - name: controller
          args: [controller, --tls=/var/run/weir/tls]
          env:
            - {name: WEIR_INSTALLATION, value: {{ toJson $installation | quote }}}
          ports:
            - {name: http, containerPort: 8080}
            - {name: grpc, containerPort: 8443}
          resources: {{ toJson .Values.controller.resources }}
          volumeMounts:
            - {name: tls, mountPath: /var/run/weir/tls}
          {{- include "weir.container" . | nindent 10 }}
      volumes:
        - {name: tls, secret: {secretName: {{ include "weir.tlsSecret" . }}}}
