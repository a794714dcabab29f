{{- $name := include "restamp.name" . -}}
{{- $account := printf "%s-policy-server" $name -}}
{{- $settings := include "restamp.effectiveSettings" . | fromJson -}}
{{- $spec := dict "image" .Values.policyServer.image "replicas" .Values.policyServer.replicas "serviceAccountName" $account -}}
# A server of its own, so that no other policy gains the right to read Secrets.
apiVersion: policies.kubewarden.io/v1
kind: PolicyServer
metadata:
  name: {{ $name | quote }}
  labels:
    {{- include "restamp.labels" . | nindent 4 }}
spec:
  {{- merge $spec (default dict .Values.policyServer.extraSpec) | toYaml | nindent 2 }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $account | quote }}
  namespace: {{ .Values.kubewardenNamespace | quote }}
  labels:
    {{- include "restamp.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $account | quote }}
  labels:
    {{- include "restamp.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources:
      {{- range $settings.sourceKinds }}
      - {{ lower . }}s
      {{- end }}
    {{- /* Only Reloader's name patterns list, and live settings can turn that dialect on. */}}
    verbs: [get{{ if or (has "reloader" $settings.dialects) $settings.settingsFrom }}, list, watch{{ end }}]
  {{- if and $settings.settingsFrom (not (has "ConfigMap" $settings.sourceKinds)) }}
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ toJson $settings.settingsFrom.name }}]
    verbs: [get]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $account | quote }}
  labels:
    {{- include "restamp.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ $account | quote }}
subjects:
  - kind: ServiceAccount
    name: {{ $account | quote }}
    namespace: {{ .Values.kubewardenNamespace | quote }}
