{{- $effective := include "restamp.effectiveSettings" . | fromJson -}}
{{- $settings := deepCopy (default dict .Values.settings) -}}
{{- if $settings.workloads -}}
{{- fail "set the top-level value `workloads` instead of settings.workloads: a kind needs a rule and rights too" -}}
{{- end -}}
{{- range .Values.workloads -}}
{{- $_ := set $settings "workloads" (append (default list $settings.workloads) (pick . "group" "kind" "templatePath")) -}}
{{- end -}}
{{- $selector := deepCopy (default dict .Values.policy.namespaceSelector) -}}
{{- with .Values.policy.excludedNamespaces -}}
{{- $excluded := dict "key" "kubernetes.io/metadata.name" "operator" "NotIn" "values" . -}}
{{- $_ := set $selector "matchExpressions" (append (default list $selector.matchExpressions) $excluded) -}}
{{- end -}}
apiVersion: policies.kubewarden.io/v1
kind: ClusterAdmissionPolicy
metadata:
  name: {{ include "restamp.name" . | quote }}
  labels:
    {{- include "restamp.labels" . | nindent 4 }}
  annotations:
    io.kubewarden.policy.category: Stale configuration
    io.kubewarden.policy.severity: medium
spec:
  policyServer: {{ include "restamp.name" . | quote }}
  module: {{ printf "registry://%s:%s" (trimPrefix "registry://" .Values.policy.repository) (default (print "v" .Chart.AppVersion) .Values.policy.tag) | quote }}
  mutating: true
  backgroundAudit: {{ eq .Values.policy.backgroundAudit true }}
  failurePolicy: {{ .Values.policy.failurePolicy }}
  timeoutSeconds: {{ .Values.policy.timeoutSeconds }}
  timeoutEvalSeconds: {{ .Values.policy.timeoutSeconds }}
  settings:
    {{- toYaml $settings | nindent 4 }}
  contextAwareResources:
    {{- range concat (ternary (list "ConfigMap") list (hasKey $settings "settingsFrom")) $effective.sourceKinds | uniq }}
    - apiVersion: v1
      kind: {{ . }}
    {{- end }}
  rules:
    {{- range include "restamp.kinds" . | fromJsonArray }}
    - apiGroups: [{{ toJson .group }}]
      apiVersions: [{{ toJson .version }}]
      resources: {{ toJson .resources }}
      operations: [CREATE, UPDATE]
    {{- end }}
  namespaceSelector:
    {{- toYaml $selector | nindent 4 }}
  {{- /* Under `track: all`, which live settings can turn on, a workload needs no annotation. */}}
  {{- if not (or (eq (default "" $settings.track) "all") $settings.settingsFrom) }}
  matchConditions:
    - name: concerns-restamp
      expression: |-
        {{- include "restamp.matchExpression" . | nindent 8 }}
  {{- end }}
