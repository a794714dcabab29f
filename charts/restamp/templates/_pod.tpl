{{/* The global pull secrets and a component's. Takes a list of the context and its values. */}}
{{- define "restamp.pullSecrets" -}}
{{- $secrets := list -}}
{{- range concat (default list ((first .).Values.global).imagePullSecrets) (default list (last .).imagePullSecrets) -}}
{{- $secrets = append $secrets (ternary (dict "name" .) . (kindIs "string" .)) -}}
{{- end -}}
{{- with $secrets }}
imagePullSecrets: {{ uniq . | toJson }}
{{- end }}
{{- end -}}

{{/* Where a component's pods run. Takes a list of the context, the component and its values. */}}
{{- define "restamp.placement" -}}
{{- $values := last . -}}
{{- range $field := list "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- with get $values $field }}
{{ $field }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- $own := dict "matchLabels" (include "restamp.selector" . | fromYaml) }}
topologySpreadConstraints:
  {{- range default (list (dict "maxSkew" 1 "topologyKey" "kubernetes.io/hostname" "whenUnsatisfiable" "ScheduleAnyway")) $values.topologySpreadConstraints }}
  - {{ set (deepCopy .) "labelSelector" (default $own .labelSelector) | toJson }}
  {{- end }}
{{- end -}}

{{/* What every container of the chart has. Takes the values that hold its pullPolicy and resources. */}}
{{- define "restamp.container" -}}
{{- with .pullPolicy }}
imagePullPolicy: {{ . }}
{{- end }}
{{- with .resources }}
resources:
  {{- toYaml . | nindent 2 }}
{{- end }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
{{- end -}}

{{/* Takes a list of the context, the component and its values. A budget for one pod would block a drain. */}}
{{- define "restamp.disruptionBudget" -}}
{{- if gt (int (last .).replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "restamp.metadata" (initial .) | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "restamp.selector" . | nindent 6 }}
{{- end }}
{{- end -}}
