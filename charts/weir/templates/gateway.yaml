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
          args: [gateway, --controller-ca-file=/var/run/weir/authority/ca.crt]
          env:
            - {name: WEIR_CONTROLLER, value: "https://{{ include "weir.controllerHost" . }}:8443"}
            {{- range $name, $value := include "weir.env" . | fromJson }}
            - {name: {{ $name }}, value: {{ quote $value }}}
            {{- end }}
          ports:
            - {name: http, containerPort: 8080}
          resources: {{ toJson .Values.gateway.resources }}
          volumeMounts:
            - {name: identity, mountPath: /var/run/weir/identity}
            - {name: authority, mountPath: /var/run/weir/authority}
          {{- include "weir.container" . | nindent 10 }}
      volumes:
        # The rest of that Secret is the controller's key.
        - name: authority
          secret: {secretName: {{ include "weir.tlsSecret" . }}, items: [{key: ca.crt, path: ca.crt}]}
        - name: identity
          projected:
            sources:
              - serviceAccountToken: {audience: weir-controller, path: token, expirationSeconds: 3600}
---
{{ include "weir.disruptionBudget" $gateway }}
