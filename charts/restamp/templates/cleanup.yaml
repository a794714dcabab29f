{{- /*
A hook that removes the conditions once no watcher is left to end them: after an uninstall, and after the upgrade
that stops the watcher. By then the release's own permissions may have gone, so the hook brings its own.
*/ -}}

{{- /* Takes a list of the context, the namespaces, the account's name, and more arguments. */ -}}
{{- define "restamp.cleanupPod" -}}
{{- $ := index . 0 -}}
{{- $watcher := $.Values.watcher -}}
metadata:
  labels:
    {{- include "restamp.labels" (list $ "cleanup") | nindent 4 }}
spec:
  restartPolicy: Never
  serviceAccountName: {{ index . 2 | quote }}
  securityContext:
    {{- toYaml $watcher.podSecurityContext | nindent 4 }}
  {{- include "restamp.pullSecrets" (list $ $watcher) | trim | nindent 2 }}
  {{- include "restamp.placement" (list $ "cleanup" (pick $watcher "nodeSelector" "tolerations" "priorityClassName")) | trim | nindent 2 }}
  containers:
    - name: cleanup
      image: {{ include "restamp.address" (list $ "watcher") | quote }}
      args:
        - clear-conditions
        {{- range index . 1 }}
        - --namespace={{ . }}
        {{- else }}
        - --all-namespaces
        {{- end }}
        {{- range list "Deployment" "StatefulSet" "DaemonSet" }}
        {{- if not (has (print (lower .) "s") (include "restamp.conditionResources" $ | fromJsonArray)) }}
        - --skip-workload={{ . }}.apps
        {{- end }}
        {{- end }}
        {{- range index . 3 }}
        - {{ . }}
        {{- end }}
      {{- include "restamp.container" $watcher | trim | nindent 6 }}
{{- end -}}

{{- /* Takes a list of the context and the hook's event. */ -}}
{{- define "restamp.cleanupObjects" -}}
{{- $ := first . -}}
{{- $name := include "restamp.name" $ -}}
{{- $namespaces := include "restamp.watchedNamespaces" $ | fromJsonArray -}}
{{- /* An account that the chart has not made outlasts the release. */ -}}
{{- $account := $.Values.watcher.serviceAccount -}}
{{- $account = ternary (dict "create" true) (dict "name" (default (print $name "-watcher") $account.name)) (eq $account.create true) -}}
{{- $job := dict "root" $ "component" "cleanup" "values" (dict "serviceAccount" $account) "namespace" $.Release.Namespace -}}
{{- include "restamp.account" $job }}
{{- $rules := list
  (dict "apiGroups" (list "apps") "resources" (include "restamp.conditionResources" $ | fromJsonArray) "verbs" (list "list"))
  (dict "apiGroups" (list "apps") "resources" (include "restamp.statusResources" $ | fromJsonArray) "verbs" (list "patch"))
-}}
{{- range default (list "") $namespaces }}
{{- include "restamp.grant" (list $job "" . $rules) }}
{{- end }}
{{- /* `helm template | kubectl apply` starts a hook with all the rest, and then it must do nothing. */ -}}
{{- $arguments := list -}}
{{- if eq (last .) "post-delete" -}}
{{- $arguments = list (printf "--unless-watcher=%s-watcher" $name) -}}
{{- $rule := dict "apiGroups" (list "apps") "resources" (list "deployments") "resourceNames" (list (print $name "-watcher")) "verbs" (list "get") -}}
{{- include "restamp.grant" (list $job "-watcher" $.Release.Namespace (list $rule)) }}
{{- end }}
{{- if ($.Values.networkPolicy).enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "restamp.metadata" (list $ "cleanup") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "restamp.selector" (list $ "cleanup") | nindent 6 }}
  policyTypes: [Ingress, Egress]
  egress: {{ default (list dict) $.Values.networkPolicy.egress | toJson }}
{{- end }}
{{- $pod := include "restamp.cleanupPod" (list $ $namespaces (include "restamp.accountName" $job) $arguments) }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- /* A Job cannot be changed, so one that was applied with the rest needs a new name. */}}
  name: {{ $name }}-cleanup-{{ sha256sum $pod | trunc 6 }}
  namespace: {{ quote $.Release.Namespace }}
  labels:
    {{- include "restamp.labels" (list $ "cleanup") | nindent 4 }}
spec:
  backoffLimit: 1
  activeDeadlineSeconds: 240
  template:
    {{- $pod | nindent 4 }}
{{- end -}}

{{- $event := "" -}}
{{- if include "restamp.hasConditions" . -}}
{{- $event = "post-delete" -}}
{{- else if and (or (not .Values.watcher.enabled) .Values.watcher.dryRun) (include "restamp.statusResources" . | fromJsonArray) -}}
{{- /* This holds only where Helm can see the cluster. */ -}}
{{- $stored := lookup "apps/v1" "Deployment" .Release.Namespace (print (include "restamp.name" .) "-watcher") -}}
{{- if contains "\"--conditions\"" (toJson $stored.spec) }}{{ $event = "post-upgrade" }}{{ end -}}
{{- end -}}

{{- if and $event .Values.rbac.create }}
{{- range rest (include "restamp.cleanupObjects" (list . $event) | splitList "\n---\n") }}
{{- $object := fromYaml . }}
{{- $_ := set $object.metadata "annotations" (dict
  "helm.sh/hook" $event
  "helm.sh/hook-weight" (ternary "1" "0" (eq $object.kind "Job"))
  "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded"
) }}
---
{{ toYaml $object }}
{{- end }}
{{- end }}
