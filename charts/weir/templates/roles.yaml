# Roles for people and orchestrators. Bind one in a namespace with a RoleBinding.
{{- range $role := list "viewer" "orchestrator" "editor" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "weir.name" $ }}-{{ $role }}
rules:
  - {apiGroups: [weir.dev], resources: [pipelines, pipelineunits, databases], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [events], verbs: [list]}
  # Only the gateway asks about these, and `input`: they let a caller read rows, and send them.
  - {apiGroups: [weir.dev], resources: [databases/query, pipelineunits/rows], verbs: [get]}
  {{- if ne $role "viewer" }}
  - {apiGroups: [weir.dev], resources: [pipelineunits/status], verbs: [get, patch]}
  - {apiGroups: [weir.dev], resources: [pipelineunits/input], verbs: [create]}
  {{- end }}
  {{- if eq $role "editor" }}
  - {apiGroups: [weir.dev], resources: [pipelines, databases], verbs: [create, update, patch, delete]}
  - {apiGroups: [weir.dev], resources: [pipelines/scale], verbs: [get, update, patch]}
  - {apiGroups: [""], resources: [pods, pods/log], verbs: [get, list]}
  {{- end }}
{{- end }}
