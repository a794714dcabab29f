# A comment that starts with two dashes also goes into docs/values.md, by `make docs`.

# Standalone, the chart runs the policy server and registers the webhook itself. The value kubewarden
# hands the policy to Kubewarden's controller, which must be installed.
# Empty means standalone, but an upgrade does not then move a release away from Kubewarden.
# -- `standalone` or `kubewarden` (docs/install.md).
# @default -- `standalone`
mode: ""

# The namespace of Kubewarden's controller. Policy servers run there, so their account lives there.
kubewardenNamespace: kubewarden

# Unless you set them, the chart supplies secretDigestKey, and watchedNamespaces from the watcher's values.
# A change of the settings replaces the server's pods, with no outage.
# -- The policy's settings (docs/settings.md), except `workloads` and `pinning`.
settings: {}

# -- Work in these namespaces only, with Roles there in place of ClusterRoles. Empty for all.
namespaces: []

# - {group: apps.kruise.io, kind: CloneSet, resource: clonesets, templatePath: /spec/template}
# Add `version` to have the audit scanner check the kind too; the cluster must then have it.
# -- More kinds of workload, as `{group, kind, resource, templatePath}`. Each gets its setting, rule and permissions.
workloads: []
# -- Built-in kinds to leave out, such as CronJob.
excludedWorkloads: []

# Paced rollouts (docs/pacing.md). They need the watcher.
pacing:
  # This is the setting `rollout: paced`. Without it, a workload can still ask for pacing.
  # -- Pace every workload (docs/pacing.md).
  enabled: false
  # With false, the watcher removes those that are there.
  # -- Give paced workloads the conditions that Helm and Flux wait for (docs/deployment-tools.md).
  # @default -- as `rbac.create`
  conditions: null
  # The watcher's flags of these names. Each is null for the watcher's default.
  maxRolling: null
  bake: null
  observe: null
  progressDeadline: null

# A paced change also fails if one of these queries returns a series that it did not return before.
checks:
  prometheus:
    # -- Judge paced changes by this server, which has Prometheus' query API (docs/checks.md).
    url: ""
    # A Secret in the release's namespace with the server's CA, as ca.crt.
    caSecret: ""
    # A Secret there whose keys are the names of headers, such as Authorization or X-Scope-OrgID.
    headersSecret: ""
  # -- PromQL by name, with `$namespace`, `$workload` and `$pods`. Empty for the critical alerts of the workload's namespace.
  queries: {}

# Pinned configuration (docs/pinning.md). It needs the watcher, and Kubernetes 1.30.
pinning:
  # This adds the rule for Pods, and the watcher's permissions to copy ConfigMaps and delete failed pods.
  # -- Let workloads pin ConfigMaps (docs/pinning.md).
  enabled: false
  # -- Let workloads pin Secrets too.
  secrets: false
  # -- The keys of the labels that a copy takes from its source, such as one that an admission rule requires.
  inheritLabels: []

# A mechanism that settings.restart names gets them too.
# -- Grant the watcher's permissions for these restarts (docs/restarts.md).
restarts:
  evict: false
  job: false

policy:
  # To install the chart from a checkout, set this and watcher.repository.
  repository: registry.example.com/restamp
  # Empty for the chart's own version.
  tag: ""
  # Such as sha256:…; it overrides the tag.
  digest: ""
  # In standalone mode: take the module out of the watcher's image, so that no server pulls it.
  # Null for true, unless the values name another module (docs/values.md).
  fromImage: null
  # A Secret of type dockerconfigjson, in the server's namespace, with which it pulls the module.
  # The server does not use the pod's imagePullSecrets for that.
  pullSecret: ""
  # The registry's CA as PEM, where that is a private one.
  registryCA: ""
  # Allow a registry with plain HTTP, or with a certificate that cannot be verified.
  insecureRegistry: false
  # -- With monitor, the server logs what the policy would do, and changes nothing.
  mode: protect
  # With Ignore, workloads can still be deployed while the policy server is down.
  # -- With Fail, a tracked workload cannot be written while the server is down, and so never loses its stamps.
  failurePolicy: Ignore
  # How long the API server waits for the policy, look-ups included. Then failurePolicy applies.
  timeoutSeconds: 15
  # For Kubewarden's audit scanner.
  backgroundAudit: true
  # -- The policy never covers these, nor the policy server's own namespace.
  excludedNamespaces: [kube-system, kube-public, kube-node-lease]
  # A label selector that narrows the namespaces further.
  namespaceSelector: {}
  # A label selector that narrows the workloads.
  objectSelector: {}

policyServer:
  # In kubewarden mode, keep this at the version of your controller (docs/install.md).
  image: ghcr.io/kubewarden/adm-controller/policy-server:v1.39.0
  # While none is up, a `kubectl replace` drops the stamps and so restarts pods.
  replicas: 2
  # Where the API server calls its pods. A private GKE cluster needs 10250.
  port: 8443
  serviceAccount: {create: true, name: "", annotations: {}}
  # Each is empty for the server's default. The format is text or json.
  logLevel: ""
  logFormat: ""
  # These override the chart's own, such as MALLOC_CONF, RAYON_NUM_THREADS and KUBEWARDEN_POLICY_TIMEOUT.
  env: []
  # Empty for a request of 96Mi, and no limit (docs/performance.md).
  resources: {}
  podLabels: {}
  podAnnotations: {}
  podSecurityContext: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  # Only in kubewarden mode: more fields of the PolicyServer's spec, such as verificationConfig.
  extraSpec: {}
  # Only in standalone mode, since a PolicyServer has no such fields:
  pullPolicy: ""
  imagePullSecrets: []
  extraArgs: []
  nodeSelector: {}
  # Empty to prefer one replica a node.
  topologySpreadConstraints: []

# The MutatingWebhookConfiguration, in standalone mode.
webhook:
  annotations: {}

# The webhook's serving certificate, in standalone mode. By default a Job, with the watcher's image,
# makes one unless it exists, and tells the API server to trust it. With any certificate, the Job
# gives the webhook its token (docs/security.md).
certificate:
  certManager:
    enabled: false
    # Empty for a self-signed Issuer of the chart's own.
    issuerRef: {}
    duration: 87600h
  # A Secret of yours, with tls.crt and tls.key. The Job then only copies its ca.crt to the webhook.
  existingSecret: ""
  # The CA of existingSecret as PEM. With it the Job does not read that Secret.
  caBundle: ""
  # The Job's account.
  serviceAccount: {create: true, name: "", annotations: {}}

watcher:
  # -- Run the watcher (docs/watcher.md), which rolls a change as it happens. Pacing and pinning need it.
  enabled: true
  repository: registry.example.com/restamp-cli
  # Empty for the chart's own version.
  tag: ""
  # Such as sha256:…; it overrides the tag.
  digest: ""
  pullPolicy: ""
  imagePullSecrets: []
  # Two or more get a disruption budget.
  replicas: 1
  # Watch only this namespace, with permissions only there. Empty for all of `namespaces`.
  namespace: ""
  settle: 2s
  resync: 10m
  # Touches a second, or 0 for no limit.
  rate: 20
  # Report each rollout that it would start, and start none.
  dryRun: false
  # Empty for restamp. Two releases in one namespace each need their own.
  leaseName: ""
  # Messages about rollouts and halts (docs/notifications.md).
  notifications:
    # A Secret in the release's namespace that holds the URL. Empty for no messages.
    secretName: ""
    secretKey: url
    # json, slack, teams or google-chat. Empty for json.
    format: ""
    # Says in each message which cluster it is from.
    title: ""
    # Any of rollout, halt, recovery, rollback and arrival. Empty for all.
    events: []
  logLevel: info
  # json or text. Empty for json.
  logFormat: ""
  # For /healthz, /readyz and /metrics.
  port: 8080
  extraArgs: []
  env: []
  serviceAccount: {create: true, name: "", annotations: {}}
  resources:
    requests: {cpu: 10m, memory: 32Mi}
    limits: {memory: 256Mi}
  # With no runAsUser, the image's user applies, or the one that OpenShift assigns.
  podSecurityContext:
    runAsNonRoot: true
    seccompProfile: {type: RuntimeDefault}
  podLabels: {}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  # Empty to prefer one replica a node.
  topologySpreadConstraints: []
  priorityClassName: ""

# The watcher's metrics. podMonitor and prometheusRule need the Prometheus Operator.
metrics:
  service: {enabled: false, annotations: {}}
  podMonitor: {enabled: false, labels: {}, interval: ""}
  prometheusRule:
    # -- Add the alerts, for the Prometheus Operator.
    enabled: false
    labels: {}
    # -- A change that has waited longer raises an alert.
    maxWaitSeconds: 86400
    # -- The URL at which your people read the on-call page. Each alert links to its section there, and without it has no link.
    runbookUrl: ""
  dashboard:
    # -- Add a ConfigMap with a dashboard, for Grafana's sidecar (docs/metrics.md).
    enabled: false
    # Empty for grafana_dashboard: "1".
    labels: {}

# Each list of peers is empty for anyone.
networkPolicy:
  # -- Admit traffic only to the webhook's and the metrics' ports of restamp's pods, in either mode.
  enabled: false
  # The API server's addresses, such as [{ipBlock: {cidr: 10.0.0.0/28}}].
  webhookFrom: []
  metricsFrom: []
  # -- Egress rules for the API server, Prometheus and any receiver of notifications. Empty to allow all.
  egress: []

rbac:
  # -- With false, grant the permissions (docs/security.md) yourself.
  create: true

# Objects are named RELEASE-restamp, or RELEASE if that has restamp in it.
# The first replaces restamp there, and the second the whole name.
nameOverride: ""
fullnameOverride: ""
commonLabels: {}

global:
  # -- Replaces the registry of the module and of both images.
  imageRegistry: ""
  imagePullSecrets: []
