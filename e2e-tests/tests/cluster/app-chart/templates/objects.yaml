{{- range .Values.objects }}
---
{{ tpl (toYaml .) $ }}
{{- end }}
