{{- /* Not empty unless the user names a key, or no Secret is read. */ -}}
{{- define "restamp.suppliesDigestKey" -}}
{{- $settings := default dict .Values.settings -}}
{{- if and (not $settings.secretDigestKey) (has "Secret" (default (list "Secret") $settings.sourceKinds)) }}true{{ end -}}
{{- end -}}

{{- if include "restamp.suppliesDigestKey" . }}
# The key of Secrets' digests is this object's uid, which no render contains, unless you put a `key` into it.
# It is kept, since a Secret that changes together with the key is not seen to change.
apiVersion: v1
kind: Secret
metadata:
  {{- include "restamp.metadata" (list . "digest-key") | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    argocd.argoproj.io/compare-options: IgnoreExtraneous
    kustomize.toolkit.fluxcd.io/prune: disabled
{{- end }}
