{{- /*
AKS adds expressions to each webhook's namespaceSelector, which is one field, so the next server-side apply
conflicts. An annotation stops that, and the chart leaves out AKS's namespaces itself. Where AKS has
already written the field, only the same value again is no conflict, so its expressions are kept.
*/ -}}
{{- define "restamp.aksExpressions" -}}
{{- $managed := dict "key" "kubernetes.azure.com/managedby" "operator" "NotIn" "values" (list "aks") -}}
{{- $fromAks := list $managed (dict "key" "control-plane" "operator" "NotIn" "values" (list "true")) -}}
{{- $stored := lookup "admissionregistration.k8s.io/v1" "MutatingWebhookConfiguration" "" (include "restamp.name" .) -}}
{{- $kept := list -}}
{{- range ($stored.metadata).managedFields -}}
{{- if and (eq .operation "Update") (ne .manager "helm") (contains "f:namespaceSelector" (toJson .fieldsV1)) -}}
{{- range ((first $stored.webhooks).namespaceSelector).matchExpressions -}}
{{- if has . $fromAks }}{{ $kept = append $kept . }}{{ end -}}
{{- end -}}
{{- end -}}
{{- end -}}
{{- default (list $managed) $kept | toJson -}}
{{- end -}}

{{- if include "restamp.standalone" . }}
{{- $name := include "restamp.name" . -}}
{{- $annotations := dict "admissions.enforcer/disabled" "true" -}}
{{- if .Values.certificate.certManager.enabled -}}
{{- $_ := set $annotations "cert-manager.io/inject-ca-from" (printf "%s/%s-certificate" .Release.Namespace $name) -}}
{{- end -}}
{{- /*
The Job sets each webhook's port and path, so the manifest has neither. But a release from before the token had
the path in its manifest, and Helm would remove a field that leaves the manifest. There the stored path is repeated.
*/ -}}
{{- $stored := lookup "admissionregistration.k8s.io/v1" "MutatingWebhookConfiguration" "" $name -}}
{{- $path := ((($stored.webhooks | default list | first).clientConfig).service).path -}}
{{- $isFromBeforeToken := eq (toString $path) "/validate/restamp" -}}
{{- if or $isFromBeforeToken (dig "metadata" "annotations" "restamp/path-in-manifest" "" $stored) -}}
{{- $_ := set $annotations "restamp/path-in-manifest" "true" -}}
{{- /* Flux would undo the Job's change of a path that is in the manifest. */ -}}
{{- $_ := set $annotations "helm.toolkit.fluxcd.io/driftDetection" "disabled" -}}
{{- else -}}
{{- $path = "" -}}
{{- end -}}
{{- range $key, $value := .Values.webhook.annotations -}}
{{- $_ := set $annotations $key (toString $value) -}}
{{- end }}
apiVersion: v1
kind: Service
metadata:
  {{- include "restamp.metadata" (list . "policy-server") | nindent 2 }}
spec:
  selector:
    {{- include "restamp.selector" (list . "policy-server") | nindent 4 }}
  ports:
    - {name: webhook, port: 8443, targetPort: webhook}
    {{- /* Only pods from before the token have this port. They answer until the Job moves the webhook to the other. */}}
    - {name: https, port: 443, targetPort: https}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ quote $name }}
  labels:
    {{- include "restamp.labels" (list . "policy") | nindent 4 }}
  annotations:
    {{- toYaml $annotations | nindent 4 }}
webhooks:
  {{- /* Without pinning or conditions, theirs has no rule. It is there so that the Job has prepared it when they are turned on. */}}
  {{- $admissions := dict "restamp" "restamp.admission" "pods.restamp" "restamp.podAdmission" "status.restamp" "restamp.statusAdmission" }}
  {{- range $prefix := list "restamp" "pods.restamp" "status.restamp" }}
  - name: {{ $prefix }}.kubewarden.admission
    admissionReviewVersions: [v1]
    sideEffects: None
    reinvocationPolicy: IfNeeded
    clientConfig:
      service:
        name: {{ $name }}-policy-server
        namespace: {{ quote $.Release.Namespace }}
        {{- with $path }}
        path: {{ quote . }}
        {{- end }}
      {{- with $.Values.certificate.caBundle }}
      caBundle: {{ b64enc . }}
      {{- end }}
    {{- include (get $admissions $prefix) $ | nindent 4 }}
  {{- end }}
{{- end }}
