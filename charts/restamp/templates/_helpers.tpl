{{/* Short enough for the names that Kubewarden derives from it. */}}
{{- define "restamp.name" -}}
{{- ternary .Release.Name (printf "%s-restamp" .Release.Name) (contains "restamp" .Release.Name) | trunc 45 | trimAll "-." -}}
{{- end -}}

{{- define "restamp.labels" -}}
app.kubernetes.io/name: restamp
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service | quote }}
{{- end -}}

{{/* The settings, with the defaults that the templates depend on. */}}
{{- define "restamp.effectiveSettings" -}}
{{- $settings := dict "dialects" (list "fabric8" "reloader" "wave") "sourceKinds" (list "ConfigMap" "Secret") -}}
{{- range $name, $value := .Values.settings -}}
{{- $_ := set $settings $name $value -}}
{{- end -}}
{{- toJson $settings -}}
{{- end -}}

{{/* The built-in kinds and those of the `workloads` value. */}}
{{- define "restamp.kinds" -}}
{{- $kinds := (.Files.Get "kinds.yaml" | fromYaml).builtIn -}}
{{- range .Values.workloads -}}
{{- $kinds = append $kinds (dict "group" .group "version" (default "*" .version) "resources" (list .resource) "templatePath" .templatePath) -}}
{{- end -}}
{{- toJson $kinds -}}
{{- end -}}
