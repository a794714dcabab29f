# The namespace of Kubewarden's controller. Policy servers run there, so their account lives there.
kubewardenNamespace: kubewarden

# The policy's settings (docs/settings.md), but for `workloads`, which is below.
# The chart never creates the Secret of secretDigestKey: each GitOps render would make a new key.
settings: {}

# More kinds of workload. Each gets its setting, its rule and the watcher's rights.
# - {group: apps.kruise.io, kind: CloneSet, resource: clonesets, templatePath: /spec/template}
# Add `version` to have the audit scanner check the kind too; the cluster must then have it.
workloads: []

policy:
  repository: registry.example.com/restamp
  # Empty for the chart's own version.
  tag: ""
  # With Ignore, workloads can still be deployed while the policy server is down.
  failurePolicy: Ignore
  # Both the API server's and the policy server's limit, which includes look-ups. The latter
  # refuses a request whatever failurePolicy says, so it is set as high as it may be.
  timeoutSeconds: 15
  backgroundAudit: true
  # Kubewarden leaves out its own namespace as well.
  excludedNamespaces: [kube-system, kube-public, kube-node-lease]
  # A label selector that narrows the namespaces further.
  namespaceSelector: {}

policyServer:
  # Keep this at the version of your Kubewarden controller.
  image: ghcr.io/kubewarden/adm-controller/policy-server:v1.36.0-beta.1
  # While none is up, a `kubectl replace` drops the stamps and so restarts pods.
  replicas: 2
  # More fields of the PolicyServer's spec, such as requests, tolerations or imagePullSecret.
  extraSpec: {}

watcher:
  enabled: false
  repository: registry.example.com/restamp-cli
  # Empty for the chart's own version.
  tag: ""
  imagePullSecrets: []
  replicas: 1
  # Watch only this namespace, with rights only there. Empty for all.
  namespace: ""
  settle: 2s
  resync: 10m
  # Touches a second, or 0 for no limit.
  rate: 20
  logLevel: info
  # For /healthz, /readyz and /metrics.
  port: 8080
  resources:
    requests: {cpu: 10m, memory: 32Mi}
    limits: {memory: 256Mi}
  # Set runAsUser to null on OpenShift, which assigns one.
  podSecurityContext:
    runAsNonRoot: true
    runAsUser: 65532
    seccompProfile: {type: RuntimeDefault}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
