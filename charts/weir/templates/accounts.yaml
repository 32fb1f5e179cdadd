{{- /* What the controller may do where it serves. It cannot read Secrets: workers get theirs from the kubelet. */}}
{{- define "weir.rules.controller" }}
- {apiGroups: [weir.dev], resources: [pipelines, databases], verbs: [list, watch]}
# Only those that were made for a test, and have been left behind.
- {apiGroups: [weir.dev], resources: [pipelines], verbs: [delete]}
- {apiGroups: [weir.dev], resources: [pipelineunits], verbs: [get, list, watch, create, patch, delete]}
- {apiGroups: [weir.dev], resources: [pipelines/status, pipelines/scale, databases/status, pipelineunits/status], verbs: [patch]}
- {apiGroups: [apps], resources: [deployments], verbs: [list, watch, create, patch]}
- {apiGroups: [""], resources: [services], verbs: [create, patch]}
- {apiGroups: [""], resources: [pods], verbs: [get, list, watch]}
- {apiGroups: [""], resources: [serviceaccounts], verbs: [get]}
{{- if not .Values.storage.url }}
- {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get, create]}
{{- end }}
- {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
{{- end }}

{{- /* The gateway acts only for a caller whose own token has passed a review for the same action. */}}
{{- define "weir.rules.gateway" }}
- {apiGroups: [weir.dev], resources: [pipelines, databases], verbs: [list]}
- {apiGroups: [weir.dev], resources: [pipelineunits], verbs: [get, list, watch]}
- {apiGroups: [weir.dev], resources: [pipelineunits/status], verbs: [patch]}
{{- end }}

{{- /* Reviews belong to no namespace. Takes the component. */}}
{{- define "weir.rules.reviews" }}
- {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
{{- if eq . "gateway" }}
- {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
{{- end }}
{{- end }}

{{- define "weir.rules.lease" }}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ include "weir.name" . }}-controller], verbs: [get, update]}
{{- end }}

{{- range $component := list "controller" "gateway" }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "weir.metadata" (list $ $component) | nindent 2 }}
{{- include "weir.grant" (list $ $component "-reviews" "" (include "weir.rules.reviews" $component)) }}
{{- range $namespace := $.Values.namespaces | default (list "") }}
{{- include "weir.grant" (list $ $component "" $namespace (include (print "weir.rules." $component) $)) }}
{{- end }}
{{- end }}
{{- include "weir.grant" (list . "controller" "-lease" .Release.Namespace (include "weir.rules.lease" .)) }}
