{{- /* Values that the schema allows, but that cannot work together. This renders nothing. */ -}}
{{- $settings := include "restamp.effectiveSettings" . | fromJson -}}
{{- $watcher := .Values.watcher -}}
{{- $server := .Values.policyServer -}}

{{- if (.Values.settings).workloads -}}
{{- fail "set the top-level value `workloads` instead of settings.workloads: a kind needs a rule and permissions too" -}}
{{- end -}}
{{- if not (include "restamp.kinds" . | fromJsonArray) -}}
{{- fail "excludedWorkloads leaves no kind of workload: remove one from it, or add one to workloads" -}}
{{- end -}}

{{- if and .Values.pacing.enabled (eq (toString (.Values.settings).rollout) "immediate") -}}
{{- fail "pacing.enabled means settings.rollout=paced: remove settings.rollout" -}}
{{- end -}}
{{- if and (eq $settings.rollout "paced") (or (not $watcher.enabled) $watcher.dryRun) -}}
{{- fail "only the watcher releases a paced change: set watcher.enabled=true, without watcher.dryRun" -}}
{{- end -}}
{{- $prometheus := default dict (.Values.checks).prometheus -}}
{{- if and (not $prometheus.url) (or (.Values.checks).queries $prometheus.caSecret $prometheus.headersSecret) -}}
{{- fail "checks need a server: set checks.prometheus.url" -}}
{{- end -}}
{{- /* Not in the schema, whose error would quote the URL. */ -}}
{{- if and $prometheus.url (not (regexMatch `^\s*(?i:https?)://\S+\s*$` $prometheus.url)) -}}
{{- fail "checks.prometheus.url must start with https:// or http://" -}}
{{- end -}}
{{- range $name, $query := (.Values.checks).queries -}}
{{- with regexFind `\$\{?[A-Za-z_]\w*` (regexReplaceAll `\$\{?(namespace|workload|pods)\b` $query "") -}}
{{- fail (printf "checks.queries.%s has %s: the variables are $namespace, $workload and $pods" $name .) -}}
{{- end -}}
{{- end -}}
{{- if and $prometheus.url (or (not $watcher.enabled) $watcher.dryRun) -}}
{{- fail "only the watcher runs checks: set watcher.enabled=true, without watcher.dryRun" -}}
{{- end -}}
{{- if (.Values.settings).pinning -}}
{{- fail "set the top-level value pinning.enabled instead of settings.pinning: pinning needs a rule and permissions too" -}}
{{- end -}}
{{- if .Values.pinning.enabled -}}
{{- if or (not $watcher.enabled) $watcher.dryRun -}}
{{- fail "only the watcher makes the copies that pinning needs: set watcher.enabled=true, without watcher.dryRun" -}}
{{- end -}}
{{- if and .Values.pinning.secrets (not (has "Secret" $settings.sourceKinds)) -}}
{{- fail "pinning.secrets needs Secret in settings.sourceKinds" -}}
{{- end -}}
{{- else if or .Values.pinning.secrets (eq (toString $settings.pin) "configMaps") -}}
{{- fail "pinning.secrets and settings.pin need the rule for Pods: set pinning.enabled=true" -}}
{{- end -}}
{{- range $name, $value := .Values.metrics -}}
{{- if and ($value).enabled (not $watcher.enabled) -}}
{{- fail (printf "metrics.%s is about the watcher's metrics: set watcher.enabled=true" $name) -}}
{{- end -}}
{{- end -}}

{{- range .Values.namespaces -}}
{{- if eq . (include "restamp.serverNamespace" $) -}}
{{- fail (printf "namespaces holds %s, where the policy server runs; the webhook never covers that one: remove it from namespaces, or install restamp elsewhere" .) -}}
{{- end -}}
{{- if has . (default list $.Values.policy.excludedNamespaces) -}}
{{- fail (printf "%s is in both namespaces and policy.excludedNamespaces: remove it from one" .) -}}
{{- end -}}
{{- end -}}
{{- if and .Values.namespaces $watcher.namespace (not (has $watcher.namespace .Values.namespaces)) -}}
{{- fail (printf "watcher.namespace %s is not in namespaces: add it there" $watcher.namespace) -}}
{{- end -}}

{{- if include "restamp.standalone" . -}}
{{- /* This holds only where Helm can see the cluster. */ -}}
{{- if and (not .Values.mode) .Release.IsUpgrade (.Capabilities.APIVersions.Has "policies.kubewarden.io/v1") -}}
{{- $owner := dict "meta.helm.sh/release-name" .Release.Name "meta.helm.sh/release-namespace" .Release.Namespace -}}
{{- range (lookup "policies.kubewarden.io/v1" "PolicyServer" "" "").items -}}
{{- if deepEqual $owner (pick (default dict .metadata.annotations) "meta.helm.sh/release-name" "meta.helm.sh/release-namespace") -}}
{{- fail "this release runs under Kubewarden's controller, and the default mode is standalone: set mode=kubewarden to stay, or mode=standalone to move" -}}
{{- end -}}
{{- end -}}
{{- end -}}
{{- if eq (toString $server.proxy) "false" -}}
{{- fail "the server always has its proxy, which lets only the API server in: remove policyServer.proxy" -}}
{{- end -}}
{{- if list $server.extraArgs $server.env | toJson | regexMatch "--client-ca-file|KUBEWARDEN_CLIENT_CA_FILE" -}}
{{- fail "the proxy serves TLS, and lets only the API server in: remove the client CA file from policyServer.extraArgs or policyServer.env" -}}
{{- end -}}
{{- if $server.extraSpec -}}
{{- fail "policyServer.extraSpec is for a PolicyServer, and standalone mode has none: use the other policyServer values, and policy.pullSecret" -}}
{{- end -}}
{{- if has (int $server.port) (list 3000 8081) -}}
{{- fail "policyServer.port cannot be 3000 or 8081, which the server's pod uses itself" -}}
{{- end -}}
{{- if regexMatch "^[0-9]" (include "restamp.name" .) -}}
{{- fail "a Service's name cannot start with a digit: set fullnameOverride" -}}
{{- end -}}
{{- with .Values.certificate -}}
{{- if and .certManager.enabled .existingSecret -}}
{{- fail "set certificate.certManager.enabled or certificate.existingSecret, not both" -}}
{{- end -}}
{{- if and .caBundle (not .existingSecret) -}}
{{- fail "certificate.caBundle needs certificate.existingSecret" -}}
{{- end -}}
{{- end -}}

{{- else -}}
{{- range $field := list "pullPolicy" "imagePullSecrets" "extraArgs" "nodeSelector" "topologySpreadConstraints" -}}
{{- if get $server $field -}}
{{- fail (printf "policyServer.%s needs mode=standalone: a PolicyServer has no such field" $field) -}}
{{- end -}}
{{- end -}}
{{- range $name, $value := dict "policy.fromImage" .Values.policy.fromImage "webhook.annotations" .Values.webhook.annotations -}}
{{- if $value -}}
{{- fail (printf "%s needs mode=standalone: here Kubewarden's controller makes the server's pods and the webhook" $name) -}}
{{- end -}}
{{- end -}}
{{- /* The rest holds only where Helm can see the cluster. */ -}}
{{- $pattern := "[0-9]+[.][0-9]+[.][0-9]+" -}}
{{- $serverVersion := regexFind (print ":v?" $pattern) (base $server.image) | regexFind $pattern -}}
{{- range (lookup "apps/v1" "Deployment" .Values.kubewardenNamespace "").items -}}
{{- $labels := default dict .metadata.labels -}}
{{- $version := get $labels "app.kubernetes.io/version" | regexFind $pattern -}}
{{- if and $version (eq (get $labels "app.kubernetes.io/name") "kubewarden-controller") -}}
{{- if semverCompare "<1.33.0" $version -}}
{{- fail (printf "restamp needs Kubewarden 1.33 or later, and the controller is %s: upgrade it, or set mode=standalone" $version) -}}
{{- end -}}
{{- if and $serverVersion (semverCompare "<1.35.0" $version) (semverCompare ">=1.36.0" $serverVersion) -}}
{{- fail (printf "under Kubewarden's controller %s a policy server %s can read no source: set policyServer.image=ghcr.io/kubewarden/policy-server:v%s" $version $serverVersion $version) -}}
{{- end -}}
{{- end -}}
{{- end -}}
{{- if and (not (.Capabilities.APIVersions.Has "policies.kubewarden.io/v1")) (lookup "v1" "Namespace" "" "kube-system") -}}
{{- fail "this cluster has no Kubewarden: install that first, or set mode=standalone" -}}
{{- end -}}
{{- end -}}
