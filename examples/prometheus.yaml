# For docs/safe-rollouts.md: a Prometheus that scrapes the pods of its own namespace, and has one critical alert.
apiVersion: v1
kind: ConfigMap
metadata:
  name: prometheus
data:
  prometheus.yml: |
    global: {scrape_interval: 1s, evaluation_interval: 1s}
    rule_files: [rules.yml]
    scrape_configs:
      - job_name: shop
        metrics_path: /metrics.txt
        kubernetes_sd_configs: [{role: pod, namespaces: {own_namespace: true}}]
        relabel_configs:
          - {source_labels: [__meta_kubernetes_pod_container_port_name], regex: metrics, action: keep}
          - {source_labels: [__meta_kubernetes_namespace], target_label: namespace}
          - {source_labels: [__meta_kubernetes_pod_name], target_label: pod}
  rules.yml: |
    groups:
      - name: shop
        rules:
          - alert: ShopErrors
            expr: max by (namespace, pod) (shop_errors) > 0
            labels: {severity: critical}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: prometheus
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: prometheus
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: prometheus
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: prometheus}
subjects: [{kind: ServiceAccount, name: prometheus}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: prometheus
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: prometheus}
  template:
    metadata:
      labels: {app.kubernetes.io/name: prometheus}
    spec:
      serviceAccountName: prometheus
      terminationGracePeriodSeconds: 5
      containers:
        - name: prometheus
          image: prom/prometheus:v2.34.0
          args: [--config.file=/config/prometheus.yml, --storage.tsdb.path=/data]
          readinessProbe: {httpGet: {path: /-/ready, port: 9090}, periodSeconds: 2}
          volumeMounts: [{name: config, mountPath: /config}, {name: data, mountPath: /data}]
      volumes: [{name: config, configMap: {name: prometheus}}, {name: data, emptyDir: {}}]
---
apiVersion: v1
kind: Service
metadata:
  name: prometheus
spec:
  selector: {app.kubernetes.io/name: prometheus}
  ports: [{port: 9090}]
