{{- if .Values.pinning.enabled }}
{{- $name := print (include "restamp.name" .) "-failed-pods" -}}
{{- $account := include "restamp.accountName" (dict "root" . "component" "watcher" "values" .Values.watcher) }}
# RBAC cannot limit delete by a pod's state, so this confines the watcher to pinned pods that are not ready.
# An eviction is a CREATE of pods/eviction, which this does not match.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ quote $name }}
  labels:
    {{- include "restamp.labels" (list . "watcher") | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [DELETE]}
  matchConditions:
    - name: by-the-watcher
      expression: {{ printf "request.userInfo.username == %q" (printf "system:serviceaccount:%s:%s" .Release.Namespace $account) | quote }}
  validations:
    - message: restamp's watcher may delete only pinned pods
      expression: >-
        has(oldObject.metadata.annotations) && 'checksum/configmap-restamp_pins' in oldObject.metadata.annotations
    - message: restamp's watcher may delete only pods that are not ready
      expression: >-
        !has(oldObject.status.conditions) ||
        !oldObject.status.conditions.exists(condition, condition.type == 'Ready' && condition.status == 'True')
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ quote $name }}
  labels:
    {{- include "restamp.labels" (list . "watcher") | nindent 4 }}
spec:
  policyName: {{ quote $name }}
  validationActions: [Deny]
{{- end }}
