{{/* Takes a list of the context and an address, and puts global.imageRegistry into that. */}}
{{- define "restamp.inRegistry" -}}
{{- $address := last . -}}
{{- with ((first .).Values.global).imageRegistry -}}
{{- $address = printf "%s/%s" (trimSuffix "/" .) (regexReplaceAll "^([^/]*[.:][^/]*|localhost)/" $address "") -}}
{{- end -}}
{{- $address -}}
{{- end -}}

{{/* Takes a list of the context and the name of a value with `repository`, `tag` and `digest`. */}}
{{- define "restamp.address" -}}
{{- $ := first . -}}
{{- $value := last . -}}
{{- $image := get $.Values $value -}}
{{- $repository := include "restamp.inRegistry" (list $ (trimPrefix "registry://" $image.repository)) -}}
{{- if hasPrefix "registry.example.com/" $repository -}}
{{- fail (printf "%s.repository is still the placeholder %s: run `make publish OCI_URL=…` and install the chart that it pushes, or set the value" $value $repository) -}}
{{- end -}}
{{- if regexMatch "@|:[^/]*$" $repository -}}
{{- fail (printf "%s.repository %q holds a tag or a digest: move that to %s.tag or %s.digest" $value $image.repository $value $value) -}}
{{- end -}}
{{- if $image.digest -}}
{{ $repository }}@{{ $image.digest }}
{{- else -}}
{{ $repository }}:{{ default (print "v" $.Chart.AppVersion) $image.tag }}
{{- end -}}
{{- end -}}

{{/* How the server reaches the module's registry, as fields of a PolicyServer. */}}
{{- define "restamp.registryAccess" -}}
{{- if not (include "restamp.moduleFromImage" .) -}}
{{- $host := include "restamp.address" (list . "policy") | splitList "/" | first -}}
insecureSources: {{ if .Values.policy.insecureRegistry }}{{ toJson (list $host) }}{{ end }}
sourceAuthorities: {{ with .Values.policy.registryCA }}{{ toJson (dict $host (list .)) }}{{ end }}
{{- end -}}
{{- end -}}

{{/* Not empty if the server takes the module out of the command's image. By default, unless the values name another module. */}}
{{- define "restamp.moduleFromImage" -}}
{{- $policy := .Values.policy -}}
{{- if not (include "restamp.standalone" .) -}}
{{- else if kindIs "bool" $policy.fromImage -}}
{{- if $policy.fromImage }}true{{ end -}}
{{- else -}}
{{- $image := dict "repository" (trimSuffix "-cli" .Values.watcher.repository) "tag" .Values.watcher.tag -}}
{{- $besideImage := dict "Chart" .Chart "Values" (dict "global" .Values.global "watcher" $image) -}}
{{- if eq (include "restamp.address" (list $besideImage "watcher")) (include "restamp.address" (list . "policy")) }}true{{ end -}}
{{- end -}}
{{- end -}}
