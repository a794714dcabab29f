# A patch of Argo CD's ConfigMap argocd-cm, so that a workload's health shows restamp's conditions.
# docs/deployment-tools.md has the command. A script replaces Argo CD's own check of the kind, so it covers that too.
data:
  resource.customizations.health.apps_Deployment: &health |
    local spec, status = obj.spec, obj.status or {}
    local strategy = spec.updateStrategy or {}

    local function health(code, message)
      return {status = code, message = message}
    end

    local function condition(name)
      for _, found in ipairs(status.conditions or {}) do
        if found.type == name then return found end
      end
      return {}
    end

    -- Kubernetes leaves out a count that is zero.
    local function lack(field, goal, state)
      local count = status[field] or 0
      if count < (goal or 0) then return count .. " of " .. goal .. " pods are " .. state end
    end

    -- What each kind's rollout still lacks, if anything.
    local lacks = {}
    function lacks.Deployment()
      return lack("updatedReplicas", spec.replicas, "updated")
        or lack("updatedReplicas", status.replicas, "new")
        or lack("availableReplicas", status.updatedReplicas, "available")
    end
    function lacks.StatefulSet()
      local unready = lack("readyReplicas", spec.replicas, "ready")
      if unready or strategy.type == "OnDelete" then return unready end
      if strategy.rollingUpdate then
        return lack("updatedReplicas", (spec.replicas or 1) - (strategy.rollingUpdate.partition or 0), "updated")
      end
      if status.currentRevision ~= status.updateRevision then return "some pods have an earlier revision" end
    end
    function lacks.DaemonSet()
      if strategy.type == "OnDelete" then return nil end
      return lack("updatedNumberScheduled", status.desiredNumberScheduled, "updated")
        or lack("numberAvailable", status.desiredNumberScheduled, "available")
    end

    if spec.paused then
      return health("Suspended", "it is paused")
    end
    if (status.observedGeneration or 0) < (obj.metadata.generation or 1) then
      return health("Progressing", "its controller has not seen the last change")
    end
    local reconciling, progressing = condition("Reconciling"), condition("Progressing")
    if reconciling.status == "True" and reconciling.reason == "Failed" then
      return health("Degraded", reconciling.message)
    end
    if progressing.reason == "ProgressDeadlineExceeded" then
      return health("Degraded", progressing.message)
    end
    if reconciling.status == "True" then
      return health("Progressing", reconciling.message)
    end
    local lacking = lacks[obj.kind]()
    if lacking then
      return health("Progressing", lacking)
    end
    -- A hold, a pause, a window or another workload's halt stops no sync, but shows.
    return health("Healthy", condition("ConfigurationCurrent").message)
  resource.customizations.health.apps_StatefulSet: *health
  resource.customizations.health.apps_DaemonSet: *health
