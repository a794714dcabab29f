{{- /* Empty for all. */ -}}
{{- define "restamp.watchedNamespaces" -}}
{{- compact (list .Values.watcher.namespace) | default .Values.namespaces | default list | toJson -}}
{{- end -}}

{{- define "restamp.watcherArguments" -}}
{{- $watcher := .Values.watcher -}}
- watch
{{- range include "restamp.watchedNamespaces" . | fromJsonArray }}
- --namespace={{ . }}
{{- else }}
- --all-namespaces
{{- end }}
- --source-kinds={{ join "," (include "restamp.effectiveSettings" . | fromJson).sourceKinds }}
{{- with include "restamp.copyKinds" . | fromJsonArray }}
- --copy-kinds={{ join "," . }}
{{- with $.Values.pinning.inheritLabels }}
- --inherit-labels={{ join "," . }}
{{- end }}
{{- end }}
- --settle={{ $watcher.settle }}
- --resync={{ $watcher.resync }}
- --rate={{ $watcher.rate }}
- --log-level={{ $watcher.logLevel }}
- --listen=:{{ $watcher.port }}
{{- range .Values.workloads }}
- --workload={{ .kind }}.{{ .group }}
{{- end }}
{{- range $kind := .Values.excludedWorkloads }}
{{- range ($.Files.Get "kinds.yaml" | fromYaml).builtIn }}
{{- if and (has (print (lower $kind) "s") .resources) (ne .group "extensions") }}
- --skip-workload={{ $kind }}.{{ .group }}
{{- end }}
{{- end }}
{{- end }}
{{- $flags := dict "log-format" $watcher.logFormat "lease-name" $watcher.leaseName "max-rolling" (int .Values.pacing.maxRolling) "bake" .Values.pacing.bake "observe" .Values.pacing.observe "progress-deadline" .Values.pacing.progressDeadline }}
{{- if $watcher.notifications.secretName }}
{{- $flags = merge $flags (dict "notify-url-file" "/notifications/url" "notify-format" $watcher.notifications.format "notify-title" $watcher.notifications.title "notify-events" (join "," $watcher.notifications.events)) }}
{{- end }}
{{- with (.Values.checks).prometheus }}
{{- $flags = merge $flags (dict "prometheus-url" .url "prometheus-ca-file" (and .caSecret "/prometheus-ca/ca.crt") "prometheus-headers" (and .headersSecret "/prometheus-headers")) }}
{{- end }}
{{- range $name, $query := (.Values.checks).queries }}
{{- $_ := set $flags (print "check=" $name) $query }}
{{- end }}
{{- range $flag, $value := $flags }}
{{- if $value }}
{{- /* A kubelet would take $(NAME) for a variable. */}}
- {{ printf "--%s=%v" $flag $value | replace "$" "$$" | toJson }}
{{- end }}
{{- end }}
{{- if include "restamp.hasConditions" . }}
- --conditions
{{- end }}
{{- if $watcher.dryRun }}
- --dry-run
{{- end }}
{{- range $watcher.extraArgs }}
- {{ quote . }}
{{- end }}
{{- end -}}

{{- /* The Secrets that the watcher mounts, by the name of their volume. */ -}}
{{- define "restamp.watcherVolumes" -}}
{{- $notifications := .Values.watcher.notifications -}}
{{- with $notifications.secretName }}
notifications: {secretName: {{ quote . }}, items: [{key: {{ quote $notifications.secretKey }}, path: url}]}
{{- end }}
{{- with ((.Values.checks).prometheus).caSecret }}
prometheus-ca: {secretName: {{ quote . }}, items: [{key: ca.crt, path: ca.crt}]}
{{- end }}
{{- with ((.Values.checks).prometheus).headersSecret }}
prometheus-headers: {secretName: {{ quote . }}}
{{- end }}
{{- /*
Nothing reads this one. The Job adds its key once the webhook leads to this chart's servers, so the
watcher's first round of touches does not go to an older policy. The token itself is not mounted.
*/}}
{{- if include "restamp.standalone" . }}
webhook: {secretName: {{ include "restamp.name" . }}-token, items: [{key: in-use, path: in-use}]}
{{- end }}
{{- end -}}

{{- $watcher := .Values.watcher -}}
{{- if $watcher.enabled }}
{{- $component := list . "watcher" }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "restamp.metadata" $component | nindent 2 }}
spec:
  replicas: {{ $watcher.replicas }}
  selector:
    matchLabels:
      {{- include "restamp.selector" $component | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "restamp.labels" (append $component $watcher.podLabels) | nindent 8 }}
      {{- with $watcher.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "restamp.accountName" (dict "root" . "component" "watcher" "values" $watcher) | quote }}
      securityContext:
        {{- toYaml $watcher.podSecurityContext | nindent 8 }}
      {{- include "restamp.pullSecrets" (list . $watcher) | trim | nindent 6 }}
      {{- include "restamp.placement" (append $component $watcher) | trim | nindent 6 }}
      containers:
        - name: watcher
          image: {{ include "restamp.address" (list . "watcher") | quote }}
          args:
            {{- include "restamp.watcherArguments" . | nindent 12 }}
          {{- with $watcher.env }}
          env: {{ toJson . }}
          {{- end }}
          ports:
            - name: metrics
              containerPort: {{ $watcher.port }}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          {{- include "restamp.container" $watcher | trim | nindent 10 }}
      {{- with include "restamp.watcherVolumes" . | fromYaml }}
          volumeMounts:
            {{- range $name, $_ := . }}
            - {name: {{ $name }}, mountPath: /{{ $name }}, readOnly: true}
            {{- end }}
      volumes:
        {{- range $name, $secret := . }}
        - {name: {{ $name }}, secret: {{ toJson $secret }}}
        {{- end }}
      {{- end }}
{{- include "restamp.disruptionBudget" (append $component $watcher) }}
{{- end }}
