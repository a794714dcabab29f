{{- define "restamp.serverFiles" -}}
{{- $access := include "restamp.registryAccess" . | fromYaml -}}
policies.yml: |
  restamp:
    policyMode: {{ .Values.policy.mode }}
    allowedToMutate: true
    hostCapabilities: [kubernetes/get_resource, kubernetes/list_resources_by_namespace]
    {{- include "restamp.evaluation" . | nindent 4 }}
sources.yml: |
  insecure_sources: {{ default list $access.insecureSources | toJson }}
  source_authorities:
    {{- range $host, $certificates := $access.sourceAuthorities }}
    {{ quote $host }}: [{type: Data, data: {{ first $certificates | toJson }}}]
    {{- else }} {}
    {{- end }}
{{- /* Without a trust root of its own, the server would wait for Sigstore's at each start. */}}
sigstore.json: "{}"
{{- end -}}

{{- if include "restamp.standalone" . }}
{{- $server := .Values.policyServer -}}
{{- $component := list . "policy-server" -}}
{{- $isModuleFromImage := include "restamp.moduleFromImage" . -}}
{{- $serverPullSecret := ternary .Values.policy.pullSecret "" (empty $isModuleFromImage) -}}
{{- /* The command's image lies beside the module, so the module's Secret serves for it too. */ -}}
{{- $pullSecrets := concat (default list $server.imagePullSecrets) (default list .Values.watcher.imagePullSecrets) (compact (list .Values.policy.pullSecret)) }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "restamp.metadata" $component | nindent 2 }}
data:
  {{- include "restamp.serverFiles" . | nindent 2 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "restamp.metadata" $component | nindent 2 }}
spec:
  replicas: {{ $server.replicas }}
  {{- /* Time for the way to a new pod to open, in kube-proxy and in the webhook, before an old pod goes. */}}
  minReadySeconds: 3
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      {{- include "restamp.selector" $component | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "restamp.labels" (append $component $server.podLabels) | nindent 8 }}
      annotations:
        {{- /* The server reads these files only when it starts. */}}
        {{- merge (dict "checksum/files" (include "restamp.serverFiles" . | sha256sum)) (default dict $server.podAnnotations) | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ include "restamp.accountName" (dict "root" . "component" "policy-server" "values" $server) | quote }}
      securityContext:
        {{- mergeOverwrite (dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault")) (default dict $server.podSecurityContext) | toYaml | nindent 8 }}
      {{- include "restamp.pullSecrets" (list . (dict "imagePullSecrets" $pullSecrets)) | trim | nindent 6 }}
      {{- include "restamp.placement" (append $component $server) | trim | nindent 6 }}
      {{- /* As PID 1 the server ignores SIGTERM, so it runs for just this long. */}}
      terminationGracePeriodSeconds: 10
      {{- if $isModuleFromImage }}
      initContainers:
        - name: module
          image: {{ include "restamp.address" (list . "watcher") | quote }}
          args: [copy-module, /module/policy.wasm]
          volumeMounts:
            - {name: module, mountPath: /module}
          {{- include "restamp.container" .Values.watcher | trim | nindent 10 }}
      {{- end }}
      containers:
        - name: policy-server
          image: {{ include "restamp.inRegistry" (list . $server.image) | quote }}
          args:
            {{- /* Only the proxy reaches these ports. A flag, since policyServer.env could override a variable. */}}
            - --addr=127.0.0.1
            - --port=3000
            - --readiness-probe-port=8081
            - --policies=/config/policies.yml
            - --sources-path=/config/sources.yml
            - --sigstore-trust-config=/config/sigstore.json
            - --policies-download-dir=/tmp
            {{- if $serverPullSecret }}
            - --docker-config-json-path=/registry
            {{- end }}
            {{- with $server.logLevel }}
            - --log-level={{ . }}
            {{- end }}
            {{- with $server.logFormat }}
            - --log-fmt={{ . }}
            {{- end }}
            {{- range $server.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env: {{ include "restamp.serverEnv" . }}
          {{- /* A server that does honour SIGTERM must still answer while the Service's endpoints catch up. */}}
          lifecycle:
            preStop:
              sleep: {seconds: 8}
          volumeMounts:
            {{- if $isModuleFromImage }}
            - {name: module, mountPath: /module, readOnly: true}
            {{- end }}
            - {name: config, mountPath: /config, readOnly: true}
            - {name: downloads, mountPath: /tmp}
            {{- if $serverPullSecret }}
            - {name: registry, mountPath: /registry, readOnly: true}
            {{- end }}
          {{- include "restamp.container" (dict "pullPolicy" $server.pullPolicy "resources" (include "restamp.serverResources" . | fromYaml)) | trim | nindent 10 }}
        - name: proxy
          image: {{ include "restamp.address" (list . "watcher") | quote }}
          args: [proxy, --port={{ $server.port }}, "--upstream=127.0.0.1:3000", --certificate=/certificate, --token=/token/token]
          ports:
            - {name: webhook, containerPort: {{ $server.port }}}
          readinessProbe:
            httpGet: {path: /readiness, port: webhook, scheme: HTTPS}
            periodSeconds: 2
            timeoutSeconds: 5
          volumeMounts:
            - {name: certificate, mountPath: /certificate, readOnly: true}
            - {name: token, mountPath: /token, readOnly: true}
          {{- include "restamp.container" .Values.watcher | trim | nindent 10 }}
      volumes:
        - name: certificate
          secret:
            secretName: {{ include "restamp.certificateSecret" . | quote }}
        - name: token
          secret:
            secretName: {{ include "restamp.name" . }}-token
        - name: config
          configMap:
            name: {{ include "restamp.name" . }}-policy-server
        - name: downloads
          emptyDir: {}
        {{- if $isModuleFromImage }}
        - name: module
          emptyDir: {}
        {{- end }}
        {{- with $serverPullSecret }}
        - name: registry
          secret:
            secretName: {{ quote . }}
            items: [{key: .dockerconfigjson, path: config.json}]
        {{- end }}
{{- include "restamp.disruptionBudget" (append $component $server) }}
{{- end }}
