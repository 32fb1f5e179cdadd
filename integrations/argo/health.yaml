# Argo CD health checks for Weir's three kinds, as a patch:
#   kubectl patch configmap argocd-cm --namespace argocd --type merge --patch-file health.yaml
data:
  resource.customizations.health.weir.dev_Pipeline: &check |
    local status = obj.status or {}
    if status.observedGeneration == obj.metadata.generation then
      for _, condition in ipairs(status.conditions or {}) do
        if condition.type == "Ready" then
          local health = "Degraded"
          if condition.status == "True" then
            health = "Healthy"
          elseif condition.reason == "Starting" or condition.reason == "Waiting" then
            health = "Progressing"
          end
          local message = condition.message or ""
          return {status = health, message = message ~= "" and message or condition.reason}
        end
      end
    end
    return {status = "Progressing", message = "waiting for the controller to see this spec"}
  resource.customizations.health.weir.dev_PipelineUnit: *check
  resource.customizations.health.weir.dev_Database: *check
