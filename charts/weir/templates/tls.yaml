{{- if not .Values.tls.existingSecret }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "weir.tlsSecret" . }}
  namespace: {{ .Release.Namespace }}
type: kubernetes.io/tls
{{- with lookup "v1" "Secret" .Release.Namespace (include "weir.tlsSecret" .) }}
data: {{ toJson .data }}
{{- else }}
{{- $host := include "weir.controllerHost" . }}
{{- $authority := genCA "weir" 3650 }}
{{- $certificate := genSignedCert "weir-controller" nil (list $host) 3650 $authority }}
data:
  ca.crt: {{ b64enc $authority.Cert }}
  tls.crt: {{ b64enc $certificate.Cert }}
  tls.key: {{ b64enc $certificate.Key }}
{{- end }}
{{- end }}
