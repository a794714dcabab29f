{{/* The settings that the policy is given. A null stands for the default, and is left out. */}}
{{- define "restamp.settings" -}}
{{- $settings := dict -}}
{{- if include "restamp.suppliesDigestKey" . -}}
{{- $_ := set $settings "secretDigestKey" (dict "namespace" .Release.Namespace "name" (print (include "restamp.name" .) "-digest-key") "key" "key") -}}
{{- end -}}
{{- if or (not .Values.watcher.enabled) .Values.watcher.dryRun -}}
{{- $_ := set $settings "watchedNamespaces" list -}}
{{- else -}}
{{- with include "restamp.watchedNamespaces" . | fromJsonArray -}}
{{- $_ := set $settings "watchedNamespaces" . -}}
{{- end -}}
{{- end -}}
{{- range $name, $value := .Values.settings -}}
{{- if not (kindIs "invalid" $value) -}}
{{- $_ := set $settings $name $value -}}
{{- end -}}
{{- end -}}
{{- range .Values.workloads -}}
{{- $_ := set $settings "workloads" (append (default list $settings.workloads) (pick . "group" "kind" "templatePath")) -}}
{{- end -}}
{{- if .Values.pacing.enabled -}}
{{- $_ := set $settings "rollout" "paced" -}}
{{- end -}}
{{- with .Values.pinning -}}
{{- if .enabled -}}
{{- $_ := set $settings "pinning" (dict "leaseNamespace" $.Release.Namespace "leaseName" (default "restamp" $.Values.watcher.leaseName) "secrets" (eq (toString .secrets) "true")) -}}
{{- end -}}
{{- end -}}
{{- toJson $settings -}}
{{- end -}}

{{/* The same, with the defaults that the templates depend on. */}}
{{- define "restamp.effectiveSettings" -}}
{{- $settings := dict "dialects" (list "fabric8" "reloader" "wave") "sourceKinds" (list "ConfigMap" "Secret") "track" "annotated" "rollout" "immediate" "restart" dict -}}
{{- range $name, $value := include "restamp.settings" . | fromJson -}}
{{- $_ := set $settings $name $value -}}
{{- end -}}
{{- toJson $settings -}}
{{- end -}}

{{/* Takes a list of the context and a table of kinds.yaml. Gives its rows without excludedWorkloads. */}}
{{- define "restamp.includedKinds" -}}
{{- $ := first . -}}
{{- $rows := list -}}
{{- range $row := get ($.Files.Get "kinds.yaml" | fromYaml) (last .) -}}
{{- range $.Values.excludedWorkloads -}}
{{- $_ := set $row "resources" (without $row.resources (print (lower .) "s")) -}}
{{- end -}}
{{- if $row.resources -}}
{{- $rows = append $rows $row -}}
{{- end -}}
{{- end -}}
{{- toJson $rows -}}
{{- end -}}

{{/* The built-in kinds and those of the `workloads` value. */}}
{{- define "restamp.kinds" -}}
{{- $kinds := include "restamp.includedKinds" (list . "builtIn") | fromJsonArray -}}
{{- range .Values.workloads -}}
{{- $kinds = append $kinds (dict "group" .group "version" (default "*" .version) "resources" (list .resource) "templatePath" .templatePath) -}}
{{- end -}}
{{- toJson $kinds -}}
{{- end -}}

{{/* What the server needs to run the policy. A ClusterAdmissionPolicy and policies.yml spell it alike. */}}
{{- define "restamp.evaluation" -}}
{{- $settings := include "restamp.effectiveSettings" . | fromJson -}}
{{- if include "restamp.moduleFromImage" . -}}
module: file:///module/policy.wasm
{{- else -}}
module: {{ print "registry://" (include "restamp.address" (list . "policy")) | quote }}
{{- end }}
settings:
  {{- include "restamp.settings" . | fromJson | toYaml | nindent 2 }}
contextAwareResources:
  {{- range concat (ternary (list "ConfigMap") list (hasKey $settings "settingsFrom")) $settings.sourceKinds | uniq }}
  - {{ pick (get ($.Files.Get "kinds.yaml" | fromYaml).sources .) "apiVersion" "kind" | toJson }}
  {{- end }}
  {{- if $settings.pinning }}
  - {"apiVersion":"coordination.k8s.io/v1","kind":"Lease"}
  {{- end }}
{{- end -}}

{{/* Which requests reach the policy. A ClusterAdmissionPolicy and a webhook spell it alike. */}}
{{- define "restamp.admission" -}}
failurePolicy: {{ .Values.policy.failurePolicy }}
timeoutSeconds: {{ .Values.policy.timeoutSeconds }}
rules:
  {{- range concat (include "restamp.kinds" . | fromJsonArray) (include "restamp.includedKinds" (list . "warnedOf") | fromJsonArray) }}
  - apiGroups: [{{ toJson .group }}]
    apiVersions: [{{ toJson .version }}]
    resources: {{ toJson .resources }}
    operations: [CREATE, UPDATE]
  {{- end }}
namespaceSelector:
  {{- include "restamp.namespaceSelector" . | nindent 2 }}
{{- with .Values.policy.objectSelector }}
objectSelector:
  {{- toYaml . | nindent 2 }}
{{- end }}
matchConditions:
  {{- include "restamp.matchConditions" . | trim | nindent 2 }}
{{- end -}}

{{/*
Which Pods reach the policy: only those with pins. A Pod must start while the server is down, whatever
policy.failurePolicy says, and policy.objectSelector is about the labels of workloads. The same goes for a
pinned Job, which only gets a warning, and only if a person has created it from a CronJob.
*/}}
{{- define "restamp.podAdmission" -}}
failurePolicy: Ignore
timeoutSeconds: {{ .Values.policy.timeoutSeconds }}
{{- if .Values.pinning.enabled }}
rules:
  - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
{{- if include "restamp.includedKinds" (list . "warnedOf") | fromJsonArray }}
  - {apiGroups: [batch], apiVersions: [v1], resources: [jobs], operations: [CREATE]}
{{- end }}
{{- end }}
namespaceSelector:
  {{- include "restamp.namespaceSelector" . | nindent 2 }}
matchConditions:
  - name: has-pins
    expression: |-
      has(object.metadata.annotations) && (request.kind.kind == "Pod"
      ? "checksum/configmap-restamp_pins" in object.metadata.annotations
      : "cronjob.kubernetes.io/instantiate" in object.metadata.annotations &&
      {{ include "restamp.hasKey" (dict "root" "object" "pointer" "/spec/template/metadata/annotations" "keys" "^checksum/configmap-restamp_pins$") }})
{{- end -}}
