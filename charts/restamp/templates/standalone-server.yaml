{{- define "restamp.serverFiles" -}}
{{- $access := include "restamp.registryAccess" . | fromYaml -}}
policies.yml: |
  restamp:
    policyMode: {{ default "protect" .Values.policy.mode }}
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
{{- $component := list . "policy-server" }}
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
      {{- include "restamp.pullSecrets" (list . $server) | trim | nindent 6 }}
      {{- include "restamp.placement" (append $component $server) | trim | nindent 6 }}
      containers:
        - name: policy-server
          image: {{ include "restamp.inRegistry" (list . $server.image) | quote }}
          args:
            - --port=8443
            - --readiness-probe-port=8081
            - --cert-file=/certificate/tls.crt
            - --key-file=/certificate/tls.key
            - --policies=/config/policies.yml
            - --sources-path=/config/sources.yml
            - --sigstore-trust-config=/config/sigstore.json
            - --policies-download-dir=/tmp
            {{- if .Values.policy.pullSecret }}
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
          ports:
            - {name: https, containerPort: 8443}
            - {name: readiness, containerPort: 8081}
          readinessProbe:
            httpGet: {path: /readiness, port: readiness}
            periodSeconds: 5
            timeoutSeconds: 5
          {{- /* It answers on while the Service's endpoints catch up. */}}
          lifecycle:
            preStop:
              sleep: {seconds: 5}
          volumeMounts:
            - {name: certificate, mountPath: /certificate, readOnly: true}
            - {name: config, mountPath: /config, readOnly: true}
            - {name: downloads, mountPath: /tmp}
            {{- if .Values.policy.pullSecret }}
            - {name: registry, mountPath: /registry, readOnly: true}
            {{- end }}
          {{- include "restamp.container" (dict "pullPolicy" $server.pullPolicy "resources" (include "restamp.serverResources" . | fromYaml)) | trim | nindent 10 }}
      volumes:
        - name: certificate
          secret:
            secretName: {{ include "restamp.certificateSecret" . | quote }}
        - name: config
          configMap:
            name: {{ include "restamp.name" . }}-policy-server
        - name: downloads
          emptyDir: {}
        {{- with .Values.policy.pullSecret }}
        - name: registry
          secret:
            secretName: {{ quote . }}
            items: [{key: .dockerconfigjson, path: config.json}]
        {{- end }}
{{- include "restamp.disruptionBudget" (append $component $server) }}
{{- end }}
