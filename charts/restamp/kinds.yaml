# The kinds that the policy knows without a setting.
# The audit scanner drops a whole policy that names a version which the cluster lacks.
# It passes over a rule with "*", so the kinds that a cluster may lack have that.
builtIn:
  - {group: apps, version: v1, resources: [deployments, statefulsets, daemonsets], templatePath: /spec/template}
  - {group: batch, version: v1, resources: [cronjobs], templatePath: /spec/jobTemplate/spec/template}
  - {group: extensions, version: "*", resources: [deployments, statefulsets, daemonsets], templatePath: /spec/template}
  - {group: apps.openshift.io, version: "*", resources: [deploymentconfigs], templatePath: /spec/template}
  - {group: argoproj.io, version: "*", resources: [rollouts], templatePath: /spec/template}
# Kinds that the policy never stamps, but warns about when they carry an annotation.
warnedOf:
  - {group: batch, version: "*", resources: [jobs], templatePath: /spec/template}
# The kinds of source.
sources:
  ConfigMap: {group: "", apiVersion: v1, kind: ConfigMap, resource: configmaps}
  Secret: {group: "", apiVersion: v1, kind: Secret, resource: secrets}
  SecretProviderClass:
    group: secrets-store.csi.x-k8s.io
    apiVersion: secrets-store.csi.x-k8s.io/v1
    kind: SecretProviderClassPodStatus
    resource: secretproviderclasspodstatuses
