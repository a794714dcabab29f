{{- with .Values.networkPolicy }}
{{- $policy := . -}}
{{- $components := list
  (dict "name" "policy-server" "isOn" (include "restamp.standalone" $) "port" $.Values.policyServer.port "from" .webhookFrom)
  (dict "name" "watcher" "isOn" $.Values.watcher.enabled "port" "metrics" "from" .metricsFrom)
  (dict "name" "certificate" "isOn" (include "restamp.standalone" $))
-}}
{{- range $components }}
{{- if and $policy.enabled .isOn }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "restamp.metadata" (list $ .name) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "restamp.selector" (list $ .name) | nindent 6 }}
  policyTypes: [Ingress, Egress]
  {{- if .port }}
  ingress:
    - ports: [{protocol: TCP, port: {{ .port }}}]
      {{- with .from }}
      from: {{ toJson . }}
      {{- end }}
  {{- end }}
  {{- /* An empty rule allows all, also in a namespace that denies egress. */}}
  egress: {{ default (list dict) $policy.egress | toJson }}
{{- end }}
{{- end }}

{{- if and .enabled (not (include "restamp.standalone" $)) }}
{{- $server := $.Values.policyServer }}
---
# Ingress alone: a server under Kubewarden's controller must reach its registry too.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- set (include "restamp.metadata" (list $ "policy-server") | fromYaml) "namespace" $.Values.kubewardenNamespace | toYaml | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      kubewarden/policy-server: {{ include "restamp.name" $ | quote }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{protocol: TCP, port: {{ default $server.port ($server.extraSpec).webhookPort }}}]
      {{- with .webhookFrom }}
      {{- /* The audit scanner's pods have no label of their own, so all of Kubewarden's namespace may call. */}}
      from: {{ ternary (append . (dict "podSelector" dict)) . (eq $.Values.policy.backgroundAudit true) | toJson }}
      {{- end }}
    {{- /* Kubewarden's metrics. */}}
    - ports: [{protocol: TCP, port: 8080}]
      {{- with .metricsFrom }}
      from: {{ toJson . }}
      {{- end }}
{{- end }}
{{- end }}
