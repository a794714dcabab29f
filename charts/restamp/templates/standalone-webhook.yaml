{{- if include "restamp.standalone" . }}
{{- $name := include "restamp.name" . }}
apiVersion: v1
kind: Service
metadata:
  {{- include "restamp.metadata" (list . "policy-server") | nindent 2 }}
spec:
  selector:
    {{- include "restamp.selector" (list . "policy-server") | nindent 4 }}
  ports:
    - {name: https, port: 443, targetPort: https}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ quote $name }}
  labels:
    {{- include "restamp.labels" (list . "policy") | nindent 4 }}
  {{- if ((.Values.certificate).certManager).enabled }}
  annotations:
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ $name }}-certificate
  {{- end }}
webhooks:
  - name: restamp.kubewarden.admission
    admissionReviewVersions: [v1]
    sideEffects: None
    reinvocationPolicy: IfNeeded
    clientConfig:
      service:
        name: {{ $name }}-policy-server
        namespace: {{ quote .Release.Namespace }}
        port: 443
        path: /validate/restamp
      {{- with (.Values.certificate).caBundle }}
      caBundle: {{ b64enc . }}
      {{- end }}
    {{- include "restamp.admission" . | nindent 4 }}
{{- end }}
