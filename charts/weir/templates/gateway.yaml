{{- $gateway := list . "gateway" }}
apiVersion: v1
kind: Service
metadata: {{- include "weir.metadata" $gateway | nindent 2 }}
spec:
  type: {{ .Values.gateway.service.type }}
  selector: {{- include "weir.labels" $gateway | nindent 4 }}
  ports:
    - {name: http, port: {{ .Values.gateway.service.port }}, targetPort: http}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "weir.metadata" $gateway | nindent 2 }}
spec:
  replicas: {{ .Values.gateway.replicas }}
  selector:
    matchLabels: {{- include "weir.labels" $gateway | nindent 6 }}
  template:
    metadata:
      labels: {{- include "weir.labels" $gateway | nindent 8 }}
    spec:
      {{- include "weir.pod" $gateway | nindent 6 }}
      containers:
        - name: gateway
          args: [gateway]
          env:
            - {name: WEIR_CONTROLLER, value: "https://{{ include "weir.controllerHost" . }}:8443"}
            - name: WEIR_CONTROLLER_CA
              valueFrom: {secretKeyRef: {name: {{ include "weir.tlsSecret" . }}, key: ca.crt}}
            {{- range $name, $value := include "weir.env" . | fromJson }}
            - {name: {{ $name }}, value: {{ quote $value }}}
            {{- end }}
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
---
{{ include "weir.disruptionBudget" $gateway }}
