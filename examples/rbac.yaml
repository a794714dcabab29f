# Lets Kubewarden's default policy server read sources. Every cluster-wide policy on that server
# that lists Secrets in its contextAwareResources gains them too; the chart avoids that.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: restamp-sources
rules:
  - apiGroups: [""]
    resources: [configmaps, secrets]
    # Without list and watch, a name pattern hangs the policy: see docs/security.md.
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: restamp-sources
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: restamp-sources
subjects:
  - kind: ServiceAccount
    name: policy-server
    namespace: kubewarden
