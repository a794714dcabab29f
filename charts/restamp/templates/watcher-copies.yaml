{{- /* The kinds of source that the watcher copies. */ -}}
{{- define "restamp.copyKinds" -}}
{{- $kinds := list -}}
{{- range (include "restamp.effectiveSettings" . | fromJson).sourceKinds -}}
{{- if and $.Values.pinning.enabled (or (eq . "ConfigMap") (and (eq . "Secret") $.Values.pinning.secrets)) -}}
{{- $kinds = append $kinds . -}}
{{- end -}}
{{- end -}}
{{- toJson $kinds -}}
{{- end -}}

{{- if include "restamp.copyKinds" . | fromJsonArray }}
{{- $name := print (include "restamp.name" .) "-copies" -}}
{{- $account := include "restamp.accountName" (dict "root" . "component" "watcher" "values" .Values.watcher) }}
# RBAC cannot limit create and delete by name, so this confines the watcher to copies.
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
      - {apiGroups: [""], apiVersions: [v1], resources: [configmaps, secrets], operations: [CREATE, DELETE]}
  matchConditions:
    - name: by-the-watcher
      expression: {{ printf "request.userInfo.username == %q" (printf "system:serviceaccount:%s:%s" .Release.Namespace $account) | quote }}
  variables:
    - name: copy
      expression: "request.operation == 'DELETE' ? oldObject : object"
  validations:
    - message: restamp's watcher may create and delete only copies of pinned sources
      expression: >-
        variables.copy.metadata.name.matches('-restamp-[0-9a-f]{16}$') &&
        has(variables.copy.metadata.labels) && 'restamp/copy' in variables.copy.metadata.labels
    - message: a copy is immutable, and has no owner and no finalizer
      expression: >-
        request.operation == 'DELETE' || (
        has(object.immutable) && object.immutable &&
        !has(object.metadata.finalizers) && !has(object.metadata.ownerReferences))
    - message: a service account's token is never copied
      expression: "request.operation == 'DELETE' || !has(object.type) || object.type != 'kubernetes.io/service-account-token'"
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
