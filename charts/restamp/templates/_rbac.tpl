{{/*
These take a dict of `root`, the `component`, its `values`, and the `namespace` that its pods run in.
*/}}

{{- define "restamp.accountName" -}}
{{- default (printf "%s-%s" (include "restamp.name" .root) .component) .values.serviceAccount.name -}}
{{- end -}}

{{- define "restamp.account" -}}
{{- if .values.serviceAccount.create }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "restamp.accountName" . | quote }}
  namespace: {{ quote .namespace }}
  labels:
    {{- include "restamp.labels" (list .root .component) | nindent 4 }}
  {{- with .values.serviceAccount.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
{{- end -}}

{{/*
A role and its binding. Takes a list of such a dict, a suffix for their name, the namespace that
they hold in, which is empty for all, and the rules.
*/}}
{{- define "restamp.grant" -}}
{{- $holder := index . 0 -}}
{{- $name := printf "%s-%s%s" (include "restamp.name" $holder.root) $holder.component (index . 1) -}}
{{- $scope := index . 2 -}}
{{- $role := ternary "ClusterRole" "Role" (empty $scope) -}}
{{- $metadata := dict "name" $name "labels" (include "restamp.labels" (list $holder.root $holder.component) | fromYaml) -}}
{{- if $scope -}}
{{- $_ := set $metadata "namespace" $scope -}}
{{- end -}}
{{- if $holder.root.Values.rbac.create }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $role }}
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  {{- range index . 3 }}
  - {{ toJson . }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $role }}Binding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $role }}
  name: {{ quote $name }}
subjects:
  - kind: ServiceAccount
    name: {{ include "restamp.accountName" $holder | quote }}
    namespace: {{ quote $holder.namespace }}
{{- end }}
{{- end -}}

{{/* A rule for each group of sources. Takes a list of the context, the verbs for core kinds, and those for others. */}}
{{- define "restamp.sourceRules" -}}
{{- $ := index . 0 -}}
{{- $verbs := slice . 1 -}}
{{- $groups := dict -}}
{{- range (include "restamp.effectiveSettings" $ | fromJson).sourceKinds -}}
{{- $row := get ($.Files.Get "kinds.yaml" | fromYaml).sources . -}}
{{- $_ := set $groups $row.group (append (default list (get $groups $row.group)) $row.resource) -}}
{{- end -}}
{{- range $group, $resources := $groups }}
- {{ dict "apiGroups" (list $group) "resources" $resources "verbs" (ternary (first $verbs) (last $verbs) (empty $group)) | toJson }}
{{- end }}
{{- end -}}
