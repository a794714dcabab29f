{{/* The resources whose status can have conditions. */}}
{{- define "restamp.conditionResources" -}}
{{- $resources := list -}}
{{- range include "restamp.includedKinds" (list . "builtIn") | fromJsonArray -}}
{{- if eq .group "apps" }}{{ $resources = .resources }}{{ end -}}
{{- end -}}
{{- toJson $resources -}}
{{- end -}}

{{/* Their status subresources. */}}
{{- define "restamp.statusResources" -}}
{{- $resources := list -}}
{{- range include "restamp.conditionResources" . | fromJsonArray -}}
{{- $resources = append $resources (print . "/status") -}}
{{- end -}}
{{- toJson $resources -}}
{{- end -}}

{{/*
Not empty if workloads get conditions. One that no watcher can end would fail other people's deploys, so with
permissions that someone else grants they are off until the values ask for them.
*/}}
{{- define "restamp.hasConditions" -}}
{{- $isWanted := ternary .Values.pacing.conditions .Values.rbac.create (kindIs "bool" .Values.pacing.conditions) -}}
{{- $canEnd := and .Values.watcher.enabled (not .Values.watcher.dryRun) -}}
{{- if and $isWanted $canEnd (ne .Values.policy.mode "monitor") (include "restamp.statusResources" . | fromJsonArray) }}true{{ end -}}
{{- end -}}

{{/*
Which writes of a status reach the policy: those of a workload whose record shows something to tell, or that has
restamp's conditions, and the watcher's own. The controllers must not wait for a server that is down, whatever
policy.failurePolicy says. The pattern follows `conditions::of` in the policy.
*/}}
{{- define "restamp.statusAdmission" -}}
failurePolicy: Ignore
timeoutSeconds: 3
{{- if include "restamp.hasConditions" . }}
rules:
  - {apiGroups: [apps], apiVersions: [v1], resources: {{ include "restamp.statusResources" . }}, operations: [UPDATE]}
{{- end }}
namespaceSelector:
  {{- include "restamp.namespaceSelector" . | nindent 2 }}
{{- with .Values.policy.objectSelector }}
objectSelector:
  {{- toYaml . | nindent 2 }}
{{- end }}
matchConditions:
  - name: has-something-to-tell
    expression: |-
      (has(oldObject.metadata.annotations) && "restamp/record" in oldObject.metadata.annotations &&
      oldObject.metadata.annotations["restamp/record"].matches('"paced":true|"verdict":"pending"|"rejected":|"owed":.*"evicts":true')) ||
      (has(object.status) && has(object.status.conditions) &&
      object.status.conditions.exists(it, has(it.message) && it.message.startsWith("restamp: "))) ||
      (has(request.options) && type(request.options) == map && has(request.options.fieldManager) && request.options.fieldManager == "restamp:conditions")
{{- end -}}
