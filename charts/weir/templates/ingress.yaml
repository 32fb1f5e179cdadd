{{- if .Values.ingress.enabled }}
{{- $name := printf "%s-gateway" (include "weir.name" .) }}
{{- $host := required "ingress.host is needed when ingress.enabled is true" .Values.ingress.host }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {{- include "weir.metadata" (list . "gateway") | nindent 2 }}
  annotations: {{ toJson .Values.ingress.annotations }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  tls:
    - {hosts: [{{ quote $host }}], secretName: {{ .Values.ingress.tlsSecret | default (print $name "-tls") | quote }}}
  rules:
    - host: {{ quote $host }}
      http:
        paths:
          - {path: /, pathType: Prefix, backend: {service: {name: {{ $name }}, port: {name: http}}}}
{{- end }}
