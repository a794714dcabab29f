# restamp on Kubewarden's default policy server, without the chart. Apply rbac.yaml too.
apiVersion: policies.kubewarden.io/v1
kind: ClusterAdmissionPolicy
metadata:
  name: restamp
spec:
  module: registry://registry.example.com/restamp:v0.3.0
  mutating: true
  backgroundAudit: true
  failurePolicy: Ignore
  timeoutSeconds: 15
  # When this runs out, the write is refused whatever failurePolicy says. If you can, remove it, and
  # give the server KUBEWARDEN_POLICY_TIMEOUT=60, as the chart does.
  timeoutEvalSeconds: 15
  settings:
    # Remove this once restamp watch runs.
    watchedNamespaces: []
  contextAwareResources:
    - {apiVersion: v1, kind: ConfigMap}
    - {apiVersion: v1, kind: Secret}
  namespaceSelector:
    matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: NotIn
        values: [kube-system, kube-public, kube-node-lease]
  rules:
    - apiGroups: [apps]
      apiVersions: [v1]
      resources: [deployments, statefulsets, daemonsets]
      operations: [CREATE, UPDATE]
    - apiGroups: [batch]
      apiVersions: [v1]
      resources: [cronjobs]
      operations: [CREATE, UPDATE]
    # With "*", the audit scanner does not mind that a cluster lacks these.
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
