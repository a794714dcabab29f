{{- /*
Hooks that remove the conditions which no watcher is left to end: after an uninstall, and after an upgrade that takes
workloads from the watcher. By then the release's own permissions may have gone, so each hook brings its own.

A hook is a dict of `root`, its `event`, a `component` name, the `namespaces` and `resources` to clear, and more
`arguments`.
*/ -}}

{{- /* Takes a list of the hook and its account's name. */ -}}
{{- define "restamp.cleanupPod" -}}
{{- $hook := first . -}}
{{- $ := $hook.root -}}
{{- $watcher := $.Values.watcher -}}
metadata:
  labels:
    {{- include "restamp.labels" (list $ $hook.component) | nindent 4 }}
spec:
  restartPolicy: Never
  serviceAccountName: {{ last . | quote }}
  securityContext:
    {{- toYaml $watcher.podSecurityContext | nindent 4 }}
  {{- include "restamp.pullSecrets" (list $ $watcher) | trim | nindent 2 }}
  {{- include "restamp.placement" (list $ $hook.component (pick $watcher "nodeSelector" "tolerations" "priorityClassName")) | trim | nindent 2 }}
  containers:
    - name: cleanup
      image: {{ include "restamp.address" (list $ "watcher") | quote }}
      args:
        - clear-conditions
        {{- range $hook.namespaces }}
        - --namespace={{ . }}
        {{- else }}
        - --all-namespaces
        {{- end }}
        {{- range list "Deployment" "StatefulSet" "DaemonSet" }}
        {{- if not (has (print (lower .) "s") $hook.resources) }}
        - --skip-workload={{ . }}.apps
        {{- end }}
        {{- end }}
        {{- range $hook.arguments }}
        - {{ . }}
        {{- end }}
      {{- include "restamp.container" $watcher | trim | nindent 6 }}
{{- end -}}

{{- define "restamp.cleanupObjects" -}}
{{- $ := .root -}}
{{- $name := include "restamp.name" $ -}}
{{- /* An account that the chart has not made outlasts the release. */ -}}
{{- $account := $.Values.watcher.serviceAccount -}}
{{- $account = ternary (dict "create" true) (dict "name" (default (print $name "-watcher") $account.name)) (eq $account.create true) -}}
{{- $job := dict "root" $ "component" .component "values" (dict "serviceAccount" $account) "namespace" $.Release.Namespace -}}
{{- include "restamp.account" $job }}
{{- $statuses := list -}}
{{- range .resources }}{{ $statuses = append $statuses (print . "/status") }}{{ end -}}
{{- $rules := list
  (dict "apiGroups" (list "apps") "resources" .resources "verbs" (list "list"))
  (dict "apiGroups" (list "apps") "resources" $statuses "verbs" (list "patch"))
-}}
{{- range default (list "") .namespaces }}
{{- include "restamp.grant" (list $job "" . $rules) }}
{{- end }}
{{- if eq .event "post-delete" -}}
{{- $rule := dict "apiGroups" (list "apps") "resources" (list "deployments") "resourceNames" (list (print $name "-watcher")) "verbs" (list "get") -}}
{{- include "restamp.grant" (list $job "-watcher" $.Release.Namespace (list $rule)) }}
{{- end }}
{{- if ($.Values.networkPolicy).enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "restamp.metadata" (list $ .component) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "restamp.selector" (list $ .component) | nindent 6 }}
  policyTypes: [Ingress, Egress]
  egress: {{ default (list dict) $.Values.networkPolicy.egress | toJson }}
{{- end }}
{{- $pod := include "restamp.cleanupPod" (list . (include "restamp.accountName" $job)) }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- /* A Job cannot be changed, so one that was applied with the rest needs a new name. */}}
  name: {{ $name }}-{{ .component }}-{{ sha256sum $pod | trunc 6 }}
  namespace: {{ quote $.Release.Namespace }}
  labels:
    {{- include "restamp.labels" (list $ .component) | nindent 4 }}
spec:
  backoffLimit: 1
  activeDeadlineSeconds: 240
  template:
    {{- $pod | nindent 4 }}
{{- end -}}

{{- $hooks := list -}}
{{- $watcherName := print (include "restamp.name" .) "-watcher" -}}
{{- $namespaces := include "restamp.watchedNamespaces" . | fromJsonArray -}}
{{- $resources := include "restamp.conditionResources" . | fromJsonArray -}}
{{- if include "restamp.hasConditions" . -}}
{{- /* `helm template | kubectl apply` starts a hook with all the rest, and then it must do nothing. */ -}}
{{- $arguments := list (print "--unless-watcher=" $watcherName) -}}
{{- $hooks = append $hooks (dict "event" "post-delete" "component" "cleanup" "namespaces" $namespaces "resources" $resources "arguments" $arguments) -}}
{{- end -}}

{{- /* What the watcher has had until this upgrade, which is known only where Helm can see the cluster. */ -}}
{{- $stored := (((lookup "apps/v1" "Deployment" .Release.Namespace $watcherName).spec).template).spec -}}
{{- $flags := (($stored).containers | default list | first).args | default list -}}
{{- if has "--conditions" $flags -}}
{{- $had := dict "event" "post-upgrade" "component" "unwatch" "namespaces" list "resources" list "arguments" list -}}
{{- if or (not .Values.watcher.enabled) .Values.watcher.dryRun }}{{ $resources = list }}{{ end -}}
{{- $isNarrower := and $namespaces (has "--all-namespaces" $flags) -}}
{{- range $flags -}}
{{- $namespace := trimPrefix "--namespace=" . -}}
{{- /* A namespace that has been deleted has no workloads, and can get no Role. */ -}}
{{- if and (ne $namespace .) (eq (toString ((lookup "v1" "Namespace" "" $namespace).status).phase) "Active") -}}
{{- $_ := set $had "namespaces" (append $had.namespaces $namespace) -}}
{{- $isNarrower = or $isNarrower (and $namespaces (not (has $namespace $namespaces))) -}}
{{- end -}}
{{- end -}}
{{- range list "Deployment" "StatefulSet" "DaemonSet" -}}
{{- if not (has (printf "--skip-workload=%s.apps" .) $flags) -}}
{{- $_ := set $had "resources" (append $had.resources (print (lower .) "s")) -}}
{{- $isNarrower = or $isNarrower (not (has (print (lower .) "s") $resources)) -}}
{{- end -}}
{{- end -}}
{{- range $flag, $values := dict "--keep-resource=" $resources "--keep-namespace=" $namespaces -}}
{{- range $values }}{{ $_ := set $had "arguments" (append $had.arguments (print $flag .)) }}{{ end -}}
{{- end -}}
{{- if and $isNarrower (or $had.namespaces (has "--all-namespaces" $flags)) }}{{ $hooks = append $hooks $had }}{{ end -}}
{{- end -}}

{{- range $hook := ternary $hooks list .Values.rbac.create }}
{{- range rest (include "restamp.cleanupObjects" (set $hook "root" $) | splitList "\n---\n") }}
{{- $object := fromYaml . }}
{{- $_ := set $object.metadata "annotations" (dict
  "helm.sh/hook" $hook.event
  "helm.sh/hook-weight" (ternary "1" "0" (eq $object.kind "Job"))
  "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded"
) }}
---
{{ toYaml $object }}
{{- end }}
{{- end }}
