{{- $component := list . "watcher" -}}
{{- with .Values.metrics.service }}
{{- if .enabled }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "restamp.metadata" $component | nindent 2 }}
  {{- with .annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  selector:
    {{- include "restamp.selector" $component | nindent 4 }}
  ports:
    - {name: metrics, port: {{ $.Values.watcher.port }}, targetPort: metrics}
{{- end }}
{{- end }}

{{- with .Values.metrics.podMonitor }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "restamp.metadata" (append $component .labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "restamp.selector" $component | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
      {{- /* A series about a workload has that workload's namespace, not the watcher's. */}}
      honorLabels: true
      {{- with .interval }}
      interval: {{ . }}
      {{- end }}
{{- end }}
{{- end }}

{{- with .Values.metrics.dashboard }}
{{- if .enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "restamp.metadata" (list $ "dashboard" (default (dict "grafana_dashboard" "1") .labels)) | nindent 2 }}
data:
  restamp.json: {{ $.Files.Get "dashboard.json" | toJson }}
{{- end }}
{{- end }}

{{- $namespace := "{{ $labels.namespace }}" }}
{{- $source := "{{ $labels.source }}" }}
{{- with .Values.metrics.prometheusRule }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "restamp.metadata" (append $component .labels) | nindent 2 }}
spec:
  groups:
    - name: restamp
      rules:
        - alert: RestampPolicyNotAnswering
          expr: |-
            max by (job) (restamp_retrying_workloads) > 0
            and sum by (job) (rate(restamp_touches_total{outcome=~"unanswered|failed"}[5m])) > 0
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: restamp's policy does not answer, so changed configuration does not roll
            description: The watcher's log says why its touches fail. Check the policy server's pods.
            {{- include "restamp.runbook" (list . "restamppolicynotanswering") | nindent 12 }}
        - alert: RestampChangeHalted
          expr: max by (job, namespace, source) (restamp_source_halted) > 0
          for: 1m
          labels: {severity: warning}
          annotations:
            summary: A change of {{ $source }} broke a workload in {{ $namespace }}, and goes no further
            description: "`restamp rollout status -n {{ $namespace }} {{ $source }}` names the workload that failed. Revert or fix the source where it is defined."
            {{- include "restamp.runbook" (list . "restampchangehalted") | nindent 12 }}
        - alert: RestampChangeWaitingTooLong
          expr: max by (job, namespace, source) (restamp_change_waiting_seconds) > {{ int .maxWaitSeconds }}
          labels: {severity: warning}
          annotations:
            summary: A change in {{ $namespace }} has waited too long, and pods still run on the old value
            description: "`restamp status -n {{ $namespace }}` says what waits, and for what."
            {{- include "restamp.runbook" (list . "restampchangewaitingtoolong") | nindent 12 }}
        - alert: RestampWatcherDown
          expr: absent(restamp_ready == 1)
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: No restamp watcher is ready, so changes roll only with the next write of a workload
            description: The other restamp alerts cannot fire meanwhile. Check the watcher's pods.
            {{- include "restamp.runbook" (list . "restampwatcherdown") | nindent 12 }}
{{- end }}
{{- end }}
