{{- define "restamp.watcherRules" -}}
{{- $restarts := values (include "restamp.effectiveSettings" . | fromJson).restart -}}
{{- include "restamp.sourceRules" (list . (list "list" "watch") (list "list" "watch")) }}
- {apiGroups: [""], resources: [events], verbs: [create]}
{{- range include "restamp.kinds" . | fromJsonArray }}
{{- if ne .group "extensions" }}
- {apiGroups: [{{ toJson .group }}], resources: {{ toJson .resources }}, verbs: [get, list, watch, patch]}
{{- end }}
{{- end }}
{{- /* Also with conditions off, since it must then remove them. */}}
{{- with include "restamp.statusResources" . | fromJsonArray }}
- {apiGroups: [apps], resources: {{ toJson . }}, verbs: [patch]}
{{- end }}
{{- /* Any workload may ask to be paced, so this does not depend on pacing.enabled. */}}
- {apiGroups: [""], resources: [pods], verbs: [list]}
- {apiGroups: [""], resources: [namespaces], verbs: [get]}
{{- /* A Role cannot grant this. */}}
{{- if not (include "restamp.watchedNamespaces" . | fromJsonArray) }}
- {apiGroups: [""], resources: [nodes], verbs: [get]}
{{- end }}
{{- if or .Values.restarts.evict (has "evict" $restarts) .Values.pinning.enabled }}
- {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
- {apiGroups: [apps], resources: [controllerrevisions], verbs: [list]}
{{- end }}
{{- if or .Values.restarts.job (has "job" $restarts) }}
- {apiGroups: [batch], resources: [jobs], verbs: [create, get, list]}
{{- end }}
{{- range include "restamp.copyKinds" . | fromJsonArray }}
- {apiGroups: [""], resources: [{{ lower . }}s], verbs: [get, create, delete]}
{{- end }}
{{- if .Values.pinning.enabled }}
- {apiGroups: [""], resources: [pods], verbs: [delete]}
- {apiGroups: [""], resources: [replicationcontrollers], verbs: [list]}
- {apiGroups: [apps], resources: [replicasets], verbs: [list]}
- {apiGroups: [batch], resources: [jobs], verbs: [list]}
{{- end }}
{{- end -}}

{{- define "restamp.leaseRules" -}}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [{{ default "restamp" .Values.watcher.leaseName | toJson }}]
  verbs: [get, patch, update]
{{- end -}}

{{- if .Values.watcher.enabled }}
{{- $watcher := dict "root" . "component" "watcher" "values" .Values.watcher "namespace" .Release.Namespace -}}
{{- include "restamp.account" $watcher }}
{{- range include "restamp.watchedNamespaces" . | fromJsonArray | default (list "") }}
{{- include "restamp.grant" (list $watcher "" . (include "restamp.watcherRules" $ | fromYamlArray)) }}
{{- end }}
{{- include "restamp.grant" (list $watcher "-lease" .Release.Namespace (include "restamp.leaseRules" . | fromYamlArray)) }}
{{- end }}
