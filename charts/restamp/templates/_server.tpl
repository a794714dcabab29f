{{/* The default request stands only alone, since it could exceed a limit that someone has set. */}}
{{- define "restamp.serverResources" -}}
{{- $server := .Values.policyServer -}}
{{- if or $server.resources (pick (default dict $server.extraSpec) "requests" "limits") -}}
{{- toYaml (default dict $server.resources) -}}
{{- else -}}
requests: {memory: 96Mi}
{{- end -}}
{{- end -}}

{{/*
The server's memory peaks while it compiles the module: by default on a thread for each of the
node's cores, and with an allocator that keeps freed pages for 10 s.
*/}}
{{- define "restamp.serverEnv" -}}
{{- $server := .Values.policyServer -}}
{{- $env := concat (default list $server.env) (default list (default dict $server.extraSpec).env) -}}
{{- $defaults := dict "MALLOC_CONF" "dirty_decay_ms:200,muzzy_decay_ms:0" "RAYON_NUM_THREADS" "2" -}}
{{- range $env -}}
{{- $_ := unset $defaults .name -}}
{{- end -}}
{{- range $name, $value := $defaults -}}
{{- $env = append $env (dict "name" $name "value" $value) -}}
{{- end -}}
{{- toJson $env -}}
{{- end -}}
