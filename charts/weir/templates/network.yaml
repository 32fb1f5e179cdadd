{{- $policy := .Values.networkPolicy }}
{{- if $policy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "weir.metadata" (list . "controller") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "weir.labels" (list . "controller") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 8443}]
      from:
        # The gateway, and a controller that stands by.
        - podSelector:
            matchLabels: {app.kubernetes.io/name: weir, app.kubernetes.io/instance: {{ quote .Release.Name }}}
        - podSelector:
            matchLabels: {app.kubernetes.io/managed-by: weir}
          {{- with .Values.namespaces }}
          namespaceSelector:
            matchExpressions: [{key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }}}]
          {{- else }}
          namespaceSelector: {}
          {{- end }}
    {{- with $policy.scrapers }}
    - {ports: [{port: 8080}], from: {{ toJson . }}}
    {{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "weir.metadata" (list . "gateway") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "weir.labels" (list . "gateway") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 8080}]
      {{- with $policy.clients }}
      from: {{ concat . $policy.scrapers | toJson }}
      {{- end }}
{{- range $namespace := $policy.namespaces | default .Values.namespaces | default (list .Release.Namespace) }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "weir.name" $ }}-workers
  namespace: {{ quote $namespace }}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/managed-by: weir}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 8080}]
      from:
        # A pipeline's leader calls its other replicas.
        - podSelector:
            matchLabels: {app.kubernetes.io/managed-by: weir}
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: {{ quote $.Release.Namespace }}}
          podSelector:
            matchLabels: {{- include "weir.labels" (list $ "gateway") | nindent 14 }}
        {{- range $policy.scrapers }}
        - {{ toJson . }}
        {{- end }}
    - ports: [{port: 1, endPort: 8079}, {port: 8081, endPort: 65535}]
      from: {{ prepend $policy.senders (dict "podSelector" dict) | toJson }}
{{- end }}
{{- end }}
