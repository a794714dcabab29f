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
An evaluation that runs out of time is a refusal, whatever failurePolicy says. So the server's limit is
above the API server's, which is 30 s at most. A policy's timeoutEvalSeconds cannot be set that high.
*/}}
{{- define "restamp.serverEnv" -}}
{{- $server := .Values.policyServer -}}
{{- $extra := default dict $server.extraSpec -}}
{{- $env := concat (default list $server.env) (default list $extra.env) -}}
{{- $defaults := dict "MALLOC_CONF" "dirty_decay_ms:200,muzzy_decay_ms:0" "RAYON_NUM_THREADS" "1" "KUBEWARDEN_POLICY_TIMEOUT" "60" -}}
{{- if not (include "restamp.standalone" .) -}}
{{- /* By default the server binds IPv4 alone. */ -}}
{{- $_ := set $defaults "KUBEWARDEN_BIND_ADDRESS" "[::]" -}}
{{- /*
With an empty trust root it does not wait for Sigstore's at each start. The field sigstoreTrustConfig would need a
ConfigMap, without which the controller admits no update of the PolicyServer, not even that of its deletion.
*/ -}}
{{- if not (or $extra.verificationConfig $extra.sigstoreTrustConfig) -}}
{{- $_ := set $defaults "KUBEWARDEN_SIGSTORE_TRUST_CONFIG_PATH" "/dev/null" -}}
{{- end -}}
{{- end -}}
{{- range $env -}}
{{- $_ := unset $defaults .name -}}
{{- end -}}
{{- range $name, $value := $defaults -}}
{{- $env = append $env (dict "name" $name "value" $value) -}}
{{- end -}}
{{- toJson $env -}}
{{- end -}}

{{/*
Not empty if a PolicyServer has a field that came with Kubewarden 1.36. Takes a list of the context and the field.
Where Helm cannot see the cluster, the version of the server's image stands for the controller's.
*/}}
{{- define "restamp.policyServerHas" -}}
{{- $definition := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "policyservers.policies.kubewarden.io" -}}
{{- range ($definition.spec).versions -}}
{{- if and (eq .name "v1") (dig "schema" "openAPIV3Schema" "properties" "spec" "properties" (last $) nil .) }}true{{ end -}}
{{- else -}}
{{- if not (regexMatch ":v?1[.]3[0-5][.]" (base (first .).Values.policyServer.image)) }}true{{ end -}}
{{- end -}}
{{- end -}}
