{{- $watcher := .Values.watcher -}}
{{- if $watcher.enabled }}
{{- $name := printf "%s-watcher" (include "restamp.name" .) }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "restamp.labels" . | nindent 4 }}
spec:
  replicas: {{ $watcher.replicas }}
  selector:
    matchLabels:
      app.kubernetes.io/name: restamp
      app.kubernetes.io/instance: {{ .Release.Name | quote }}
      app.kubernetes.io/component: watcher
  template:
    metadata:
      labels:
        {{- include "restamp.labels" . | nindent 8 }}
        app.kubernetes.io/component: watcher
      {{- with $watcher.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name | quote }}
      securityContext:
        {{- toYaml $watcher.podSecurityContext | nindent 8 }}
      {{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
      {{- with get $watcher $field }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      containers:
        - name: watcher
          image: {{ printf "%s:%s" $watcher.repository (default (print "v" .Chart.AppVersion) $watcher.tag) | quote }}
          args:
            - watch
            - {{ if $watcher.namespace }}--namespace={{ $watcher.namespace }}{{ else }}--all-namespaces{{ end }}
            - --source-kinds={{ join "," (include "restamp.effectiveSettings" . | fromJson).sourceKinds }}
            - --settle={{ $watcher.settle }}
            - --resync={{ $watcher.resync }}
            - --rate={{ $watcher.rate }}
            - --log-level={{ $watcher.logLevel }}
            - --listen=:{{ $watcher.port }}
            {{- range .Values.workloads }}
            - --workload={{ .kind }}.{{ .group }}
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
          resources:
            {{- toYaml $watcher.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
{{- end }}
