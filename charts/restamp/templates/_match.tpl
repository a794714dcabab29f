{{/*
CEL for "the map at `pointer` in `root` has a key that matches `keys`". Each step is checked, since
a custom resource may hold anything, and an error would count as a failure of the webhook.
*/}}
{{- define "restamp.hasKey" -}}
{{- $at := .root -}}
{{- range $step := rest (splitList "/" .pointer) -}}
{{- if regexMatch "^[0-9]+$" $step -}}
type({{ $at }}) == list && size({{ $at }}) > {{ $step }} && {{ "" -}}
{{- $at = printf "%s[%s]" $at $step -}}
{{- else -}}
{{- $key := $step | replace "~1" "/" | replace "~0" "~" | toJson -}}
type({{ $at }}) == map && {{ $key }} in {{ $at }} && {{ "" -}}
{{- $at = printf "%s[%s]" $at $key -}}
{{- end -}}
{{- end -}}
type({{ $at }}) == map && {{ $at }}.exists(key, key.matches({{ toJson .keys }}))
{{- end -}}

{{/*
Passes a workload with one of the annotations, on itself or its template; one whose stored version
has a record, so that a replace keeps its stamps; and a touch, so that the restamp command can tell
an untracked workload from a policy that is down.
*/}}
{{- define "restamp.matchExpression" -}}
{{- $prefixes := dict "fabric8" "^configmap[.]fabric8[.]io/" "reloader" "reloader[.]stakater[.]com/" "wave" "^wave[.]pusher[.]com/" -}}
{{- $keys := list "(?i:^restamp/)" -}}
{{- range (include "restamp.effectiveSettings" . | fromJson).dialects -}}
{{- $keys = append $keys (get $prefixes .) -}}
{{- end -}}
{{- $pointers := list "" -}}
{{- range include "restamp.kinds" . | fromJsonArray -}}
{{- $pointers = append $pointers .templatePath -}}
{{- end -}}
{{- range uniq $pointers -}}
({{ include "restamp.hasKey" (dict "root" "object" "pointer" (print . "/metadata/annotations") "keys" (join "|" $keys)) }}) ||
{{ end -}}
({{ include "restamp.hasKey" (dict "root" "oldObject" "pointer" "/metadata/annotations" "keys" "^restamp/record$") }}) ||
(has(request.options) && type(request.options) == map && has(request.options.fieldManager) && request.options.fieldManager == "restamp")
{{- end -}}
