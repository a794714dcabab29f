# Nearly every value that adds an object or a field.
mode: standalone
nameOverride: roller
commonLabels: {team: platform, app.kubernetes.io/name: ignored}
global:
  imageRegistry: mirror.test:5000/cache
  imagePullSecrets: [everywhere]
excludedWorkloads: [CronJob]
pacing: {enabled: true, maxRolling: 3, bake: 1m, observe: 2m, progressDeadline: 5m}
restarts: {evict: true, job: true}
policy:
  repository: registry.test/restamp
  digest: sha256:1111111111111111111111111111111111111111111111111111111111111111
  pullSecret: registry
  insecureRegistry: true
  namespaceSelector: {matchLabels: {"no": where}}
policyServer:
  logLevel: warn
  logFormat: json
  env: [{name: NO_COLOR, value: "true"}]
  extraArgs: [--workers=2]
  resources: {requests: {cpu: 50m}}
  podLabels: {tier: 1}
  podAnnotations: {a: "b: c"}
  pullPolicy: Always
  nodeSelector: {disk: ssd}
  tolerations: [{operator: Exists}]
watcher:
  enabled: true
  digest: sha256:2222222222222222222222222222222222222222222222222222222222222222
  imagePullSecrets: [{name: own}]
  replicas: 2
  leaseName: ours
  logFormat: text
  extraArgs: [--context=test]
  env: [{name: TZ, value: UTC}]
  podLabels: {tier: 2}
  podAnnotations: {a: "b: c"}
  nodeSelector: {disk: ssd}
  topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule}]
  notifications: {secretName: chat, secretKey: hook, format: slack, events: [halt, rollback], title: "prod: \"$(TZ)\" #1"}
metrics:
  service: {enabled: true, annotations: {scrape: "true"}}
  podMonitor: {enabled: true, labels: {release: prometheus}, interval: 15s}
  prometheusRule: {enabled: true, labels: {release: prometheus}, maxWaitSeconds: 3600, runbookUrl: "https://wiki.test/on-call"}
networkPolicy:
  enabled: true
  webhookFrom: [{ipBlock: {cidr: 192.0.2.0/28}}]
  egress: [{ports: [{port: 443}]}]
