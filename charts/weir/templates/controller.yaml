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
{{- with .Values.namespaces }}{{ $_ := set $installation "namespaces" . }}{{ end }}
{{- $env := include "weir.env" . | fromJson }}
{{- with $env }}{{ $_ := set $installation "env" . }}{{ end }}
{{- $controller := list . "controller" }}
apiVersion: v1
kind: Service
metadata: {{- include "weir.metadata" $controller | nindent 2 }}
spec:
  selector: {{- include "weir.labels" $controller | nindent 4 }}
  ports:
    - {name: grpc, port: 8443, targetPort: grpc}
    - {name: http, port: 8080, targetPort: http}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "weir.metadata" $controller | nindent 2 }}
spec:
  replicas: {{ .Values.controller.replicas }}
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {{- include "weir.labels" $controller | nindent 6 }}
  template:
    metadata:
      labels: {{- include "weir.labels" $controller | nindent 8 }}
    spec:
      {{- include "weir.pod" $controller | nindent 6 }}
      containers:
        - name: controller
          args: [controller, --tls=/var/run/weir/tls]
          env:
            - {name: WEIR_INSTALLATION, value: {{ toJson $installation | quote }}}
            - {name: WEIR_POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: WEIR_POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            {{- range $name, $value := $env }}
            - {name: {{ $name }}, value: {{ quote $value }}}
            {{- end }}
          ports:
            - {name: http, containerPort: 8080}
            - {name: grpc, containerPort: 8443}
          resources: {{ toJson .Values.controller.resources }}
          volumeMounts:
            - {name: tls, mountPath: /var/run/weir/tls}
          {{- include "weir.container" . | nindent 10 }}
      volumes:
        - {name: tls, secret: {secretName: {{ include "weir.tlsSecret" . }}}}
---
{{ include "weir.disruptionBudget" $controller }}
