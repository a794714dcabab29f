rules:
  - apiGroups: [apps]
    apiVersions: [v1]
    resources: [deployments, statefulsets, daemonsets]
    operations: [CREATE, UPDATE]
  - apiGroups: [batch]
    apiVersions: [v1]
    resources: [cronjobs]
    operations: [CREATE, UPDATE]
  # The audit scanner drops a whole policy that names a version which the cluster lacks.
  # It passes over a rule with "*", so the kinds that a cluster may lack have that.
  - apiGroups: [extensions]
    apiVersions: ["*"]
    resources: [deployments, statefulsets, daemonsets]
    operations: [CREATE, UPDATE]
  - apiGroups: [apps.openshift.io]
    apiVersions: ["*"]
    resources: [deploymentconfigs]
    operations: [CREATE, UPDATE]
  - apiGroups: [argoproj.io]
    apiVersions: ["*"]
    resources: [rollouts]
    operations: [CREATE, UPDATE]
mutating: true
backgroundAudit: true
executionMode: kubewarden-wapc
contextAwareResources:
  - apiVersion: v1
    kind: ConfigMap
  - apiVersion: v1
    kind: Secret
hostCapabilities:
  - kubernetes/get_resource
  - kubernetes/list_resources_by_namespace
annotations:
  io.artifacthub.displayName: restamp
  io.artifacthub.keywords: configmap, secret, checksum, reload, rollout
  io.artifacthub.resources: Deployment, StatefulSet, DaemonSet, CronJob, DeploymentConfig, Rollout
  io.kubewarden.policy.title: restamp
  io.kubewarden.policy.version: 0.3.0
  io.kubewarden.policy.description: Roll workloads when the ConfigMaps and Secrets that they use change
  io.kubewarden.policy.ociUrl: registry.example.com/restamp
  io.kubewarden.policy.license: Apache-2.0
  io.kubewarden.policy.category: Stale configuration
  io.kubewarden.policy.severity: medium
