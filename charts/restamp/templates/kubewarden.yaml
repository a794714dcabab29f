{{- if not (include "restamp.standalone" .) }}
{{- $name := include "restamp.name" . -}}
{{- $server := .Values.policyServer -}}
{{- $extra := default dict $server.extraSpec -}}
{{- $env := include "restamp.serverEnv" . | fromJsonArray -}}
{{- range $variable, $value := dict "KUBEWARDEN_LOG_LEVEL" $server.logLevel "KUBEWARDEN_LOG_FMT" $server.logFormat -}}
{{- if $value -}}
{{- $env = append $env (dict "name" $variable "value" $value) -}}
{{- end -}}
{{- end -}}
{{- $labels := omit (include "restamp.labels" (list . "policy-server" $server.podLabels) | fromYaml) "app.kubernetes.io/name" "app.kubernetes.io/instance" "app.kubernetes.io/component" "app.kubernetes.io/version" "app.kubernetes.io/managed-by" -}}
{{- if and $labels (not (include "restamp.policyServerHas" (list . "labels"))) -}}
{{- if $server.podLabels -}}
{{- fail "policyServer.podLabels needs Kubewarden 1.36 or later: upgrade it, or remove the value" -}}
{{- end -}}
{{- $labels = dict -}}
{{- end -}}
{{- $port := int $server.port -}}
{{- if and (ne $port 8443) (not (include "restamp.policyServerHas" (list . "webhookPort"))) -}}
{{- fail "policyServer.port needs Kubewarden 1.36 or later: upgrade it, or set mode=standalone" -}}
{{- end -}}
{{- /* A pod's context replaces the controller's default, which is this profile. */ -}}
{{- $podSecurity := merge (deepCopy (default dict $server.podSecurityContext)) (dict "seccompProfile" (dict "type" "RuntimeDefault")) -}}
{{- $fields := merge (include "restamp.registryAccess" . | fromYaml) (pick $server "tolerations" "affinity" "priorityClassName") (pick (include "restamp.serverResources" . | fromYaml) "requests" "limits") (dict
  "env" $env
  "imagePullSecret" .Values.policy.pullSecret
  "annotations" $server.podAnnotations
  "labels" $labels
  "webhookPort" (ternary 0 $port (eq $port 8443))
  "securityContexts" (ternary dict (dict "pod" $podSecurity) (empty $server.podSecurityContext))
  "maxUnavailable" (ternary 1 0 (and (gt (int $server.replicas) 1) (not (hasKey $extra "minAvailable"))))
) -}}
{{- $spec := dict
  "image" (include "restamp.inRegistry" (list . $server.image))
  "replicas" $server.replicas
  "serviceAccountName" (include "restamp.accountName" (dict "root" . "component" "policy-server" "values" $server))
-}}
{{- $spec = merge $spec (omit $extra "env") -}}
{{- range $field, $value := $fields -}}
{{- if and $value (not (hasKey $spec $field)) -}}
{{- $_ := set $spec $field $value -}}
{{- end -}}
{{- end }}
# A server of its own, so that no other policy gains permission to read Secrets.
apiVersion: policies.kubewarden.io/v1
kind: PolicyServer
metadata:
  name: {{ quote $name }}
  labels:
    {{- include "restamp.labels" (list . "policy-server") | nindent 4 }}
spec:
  {{- toYaml $spec | nindent 2 }}
---
apiVersion: policies.kubewarden.io/v1
kind: ClusterAdmissionPolicy
metadata:
  name: {{ quote $name }}
  labels:
    {{- include "restamp.labels" (list . "policy") | nindent 4 }}
  annotations:
    io.kubewarden.policy.category: Stale configuration
    io.kubewarden.policy.severity: medium
spec:
  policyServer: {{ quote $name }}
  mode: {{ .Values.policy.mode }}
  mutating: true
  backgroundAudit: {{ eq .Values.policy.backgroundAudit true }}
  {{- include "restamp.evaluation" . | nindent 2 }}
  {{- include "restamp.admission" . | nindent 2 }}
{{- range list
  (dict "suffix" "pods" "isOn" .Values.pinning.enabled "admission" "restamp.podAdmission")
  (dict "suffix" "status" "isOn" (include "restamp.hasConditions" .) "admission" "restamp.statusAdmission")
}}
{{- if .isOn }}
---
apiVersion: policies.kubewarden.io/v1
kind: ClusterAdmissionPolicy
metadata:
  name: {{ print $name "-" .suffix | quote }}
  labels:
    {{- include "restamp.labels" (list $ "policy") | nindent 4 }}
spec:
  policyServer: {{ quote $name }}
  mode: {{ $.Values.policy.mode }}
  mutating: true
  backgroundAudit: false
  {{- include "restamp.evaluation" $ | nindent 2 }}
  {{- include .admission $ | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}
