{{- if .Values.watcher.enabled }}
{{- $name := printf "%s-watcher" (include "restamp.name" .) -}}
{{- $role := ternary "ClusterRole" "Role" (empty .Values.watcher.namespace) }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "restamp.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $role }}
metadata:
  name: {{ $name | quote }}
  {{- with .Values.watcher.namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "restamp.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources:
      {{- range (include "restamp.effectiveSettings" . | fromJson).sourceKinds }}
      - {{ lower . }}s
      {{- end }}
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  {{- range include "restamp.kinds" . | fromJsonArray }}
  {{- if ne .group "extensions" }}
  - apiGroups: [{{ toJson .group }}]
    resources: {{ toJson .resources }}
    verbs: [list, watch, patch]
  {{- end }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $role }}Binding
metadata:
  name: {{ $name | quote }}
  {{- with .Values.watcher.namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "restamp.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $role }}
  name: {{ $name | quote }}
subjects:
  - kind: ServiceAccount
    name: {{ $name | quote }}
    namespace: {{ .Release.Namespace | quote }}
{{- end }}
