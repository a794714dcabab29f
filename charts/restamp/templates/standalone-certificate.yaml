{{- /*
No key or token is made in a template: each render would make another, and `lookup` finds nothing under
`helm template`. The Job is no hook, so that it runs under any tool, and before `--wait` ends.
*/ -}}

{{- define "restamp.certificateSecret" -}}
{{- $suffix := ternary "issued-certificate" "certificate" .Values.certificate.certManager.enabled -}}
{{- default (printf "%s-%s" (include "restamp.name" .) $suffix) .Values.certificate.existingSecret -}}
{{- end -}}

{{- /* Not empty if the Job sets the webhook's caBundle, as well as its token. */ -}}
{{- define "restamp.jobSetsCABundle" -}}
{{- if not (or .Values.certificate.certManager.enabled .Values.certificate.caBundle) }}true{{ end -}}
{{- end -}}

{{- define "restamp.certificatePod" -}}
{{- $watcher := .Values.watcher -}}
metadata:
  labels:
    {{- include "restamp.labels" (list . "certificate") | nindent 4 }}
spec:
  restartPolicy: OnFailure
  serviceAccountName: {{ include "restamp.accountName" (dict "root" . "component" "certificate" "values" .Values.certificate) | quote }}
  securityContext:
    {{- toYaml $watcher.podSecurityContext | nindent 4 }}
  {{- include "restamp.pullSecrets" (list . $watcher) | trim | nindent 2 }}
  {{- include "restamp.placement" (list . "certificate" (pick .Values.policyServer "nodeSelector" "tolerations" "priorityClassName")) | trim | nindent 2 }}
  containers:
    - name: certificate
      image: {{ include "restamp.address" (list . "watcher") | quote }}
      args:
        - certificate
        - --webhook={{ include "restamp.name" . }}
        - --port=8443
        - --token={{ include "restamp.name" . }}-token
        {{- if include "restamp.jobSetsCABundle" . }}
        - --secret={{ include "restamp.certificateSecret" . }}
        {{- if not .Values.certificate.existingSecret }}
        - --create
        {{- end }}
        {{- end }}
      {{- include "restamp.container" $watcher | trim | nindent 6 }}
{{- end -}}

{{- if include "restamp.standalone" . }}
{{- $certificate := .Values.certificate -}}
{{- $name := include "restamp.name" . -}}
{{- $secret := include "restamp.certificateSecret" . -}}
{{- if $certificate.certManager.enabled }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "restamp.metadata" (list . "certificate") | nindent 2 }}
spec:
  secretName: {{ quote $secret }}
  dnsNames: [{{ $name }}-policy-server.{{ .Release.Namespace }}.svc]
  duration: {{ $certificate.certManager.duration }}
  issuerRef: {{ default (dict "kind" "Issuer" "name" (print $name "-certificate")) $certificate.certManager.issuerRef | toJson }}
{{- if not $certificate.certManager.issuerRef }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "restamp.metadata" (list . "certificate") | nindent 2 }}
spec:
  selfSigned: {}
{{- end }}
{{- end }}

{{- $job := dict "root" . "component" "certificate" "values" $certificate "namespace" .Release.Namespace -}}
{{- $pod := include "restamp.certificatePod" . }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- /* A Job cannot be changed. A new one for each revision also fixes a webhook that was replaced. */}}
  name: {{ $name }}-certificate-{{ print .Release.Revision $pod | sha256sum | trunc 6 }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "restamp.labels" (list . "certificate") | nindent 4 }}
spec:
  template:
    {{- $pod | nindent 4 }}
{{- $secrets := list (print $name "-token") -}}
{{- if include "restamp.jobSetsCABundle" . -}}
{{- $secrets = append $secrets $secret -}}
{{- end -}}
{{- $rules := list
  (dict "apiGroups" (list "") "resources" (list "secrets") "resourceNames" $secrets "verbs" (list "get"))
  (dict "apiGroups" (list "") "resources" (list "secrets") "resourceNames" (slice $secrets 0 1) "verbs" (list "patch"))
  (dict "apiGroups" (list "") "resources" (list "secrets") "verbs" (list "create"))
  (dict "apiGroups" (list "discovery.k8s.io") "resources" (list "endpointslices") "verbs" (list "list"))
-}}
{{- $webhook := dict "apiGroups" (list "admissionregistration.k8s.io") "resources" (list "mutatingwebhookconfigurations") "resourceNames" (list $name) "verbs" (list "get" "patch") -}}
{{- include "restamp.account" $job }}
{{- include "restamp.grant" (list $job "" .Release.Namespace $rules) }}
{{- include "restamp.grant" (list $job "" "" (list $webhook)) }}
{{- end }}
