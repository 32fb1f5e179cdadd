{{- $name := printf "%s-gateway" (include "weir.name" .) }}
{{- include "weir.account" (list . "gateway") }}
---
# It acts only for a caller whose own token has passed a review for the same action.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
rules:
  - {apiGroups: [weir.dev], resources: [pipelines, databases], verbs: [list]}
  - {apiGroups: [weir.dev], resources: [pipelineunits], verbs: [get, list, watch]}
  - {apiGroups: [weir.dev], resources: [pipelineunits/status], verbs: [patch]}
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "weir.labels" (list . "gateway") | nindent 4 }}
spec:
  type: {{ .Values.gateway.service.type }}
  selector: {{- include "weir.labels" (list . "gateway") | nindent 4 }}
  ports:
    - {name: http, port: {{ .Values.gateway.service.port }}, targetPort: http}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "weir.labels" (list . "gateway") | nindent 4 }}
spec:
  replicas: 1
  selector:
    matchLabels: {{- include "weir.labels" (list . "gateway") | nindent 6 }}
  template:
    metadata:
      labels: {{- include "weir.labels" (list . "gateway") | nindent 8 }}
    spec:
      serviceAccountName: {{ $name }}
      {{- include "weir.pod" . | nindent 6 }}
      containers:
        - name: gateway
          args: [gateway]
          env:
            - {name: WEIR_CONTROLLER, value: "https://{{ include "weir.controllerHost" . }}:8443"}
            - name: WEIR_CONTROLLER_CA
              valueFrom: {secretKeyRef: {name: {{ include "weir.tlsSecret" . }}, key: ca.crt}}
          ports:
            - {name: http, containerPort: 8080}
          resources: {{ toJson .Values.gateway.resources }}
          volumeMounts:
            - {name: identity, mountPath: /var/run/weir/identity}
          {{- include "weir.container" . | nindent 10 }}
      volumes:
        - name: identity
          projected:
            sources:
              - serviceAccountToken: {audience: weir-controller, path: token, expirationSeconds: 3600}
