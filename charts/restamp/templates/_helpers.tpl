{{/* Kubewarden's controller puts it, after 25 characters, into a label and a Service's name. */}}
{{- define "restamp.name" -}}
{{- $chart := default "restamp" .Values.nameOverride -}}
{{- $name := ternary .Release.Name (printf "%s-%s" .Release.Name $chart) (contains $chart .Release.Name) -}}
{{- default $name .Values.fullnameOverride | replace "." "-" | trunc 38 | trimAll "-" -}}
{{- end -}}

{{/* Not empty in standalone mode. */}}
{{- define "restamp.standalone" -}}
{{- if eq (default "standalone" .Values.mode) "standalone" }}true{{ end -}}
{{- end -}}

{{- define "restamp.serverNamespace" -}}
{{- if include "restamp.standalone" . }}{{ .Release.Namespace }}{{ else }}{{ .Values.kubewardenNamespace }}{{ end -}}
{{- end -}}

{{/* Takes a list of the context and a component. */}}
{{- define "restamp.selector" -}}
app.kubernetes.io/name: restamp
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ index . 1 }}
{{- end -}}

{{/* Takes a list of the context, a component, and any maps of more labels. None overrides the selector. */}}
{{- define "restamp.labels" -}}
{{- $ := first . -}}
{{- $labels := dict "app.kubernetes.io/version" $.Chart.AppVersion "app.kubernetes.io/managed-by" $.Release.Service -}}
{{- range concat (list $.Values.commonLabels) (slice . 2) (list (include "restamp.selector" . | fromYaml)) -}}
{{- range $key, $value := . -}}
{{- $_ := set $labels $key (toString $value) -}}
{{- end -}}
{{- end -}}
{{- toYaml $labels -}}
{{- end -}}

{{/* The metadata of a component's object in the release's namespace. Takes what restamp.labels takes. */}}
{{- define "restamp.metadata" -}}
name: {{ printf "%s-%s" (include "restamp.name" (first .)) (index . 1) | quote }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "restamp.labels" . | nindent 2 }}
{{- end -}}

{{/*
An alert's section of the on-call page. Takes the values of prometheusRule, and the section's anchor.
Only a URL makes a link: --reuse-values may bring a path, which no pager can open.
*/}}
{{- define "restamp.runbook" -}}
{{- if regexMatch "^https?://" (toString (first .).runbookUrl) -}}
runbook_url: {{ printf "%s#%s" (first .).runbookUrl (last .) | quote }}
{{- end }}
{{- end }}
