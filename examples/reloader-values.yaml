# The chart's values for a restamp that behaves as Reloader does with its defaults.
# docs/migration.md has the differences that remain.

settings:
  dialects: [reloader]
  # --reload-strategy=env-vars, whose variables show a hash and never the content.
  stamp: env
  envToken: digest
  # --reload-on-create=false and --reload-on-delete=false
  onSourceCreated: ignore
  onSourceDeleted: ignore
  # Reloader starts a Job from a CronJob whose configuration changed.
  restart: {CronJob: job}

# Take Rollout out of this list for --is-Argo-Rollouts=true.
excludedWorkloads: [Rollout, DeploymentConfig]

policy:
  # Reloader works in kube-system too.
  excludedNamespaces: []
