apiVersion: v1
kind: ConfigMap
metadata:
  name: app
data:
  level: {{ quote .Values.level }}
{{- range list "api" "cart" "web" "report" }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ . }}
  {{- if ne . "report" }}
  annotations: {reloader.stakater.com/auto: "true"}
  {{- end }}
spec:
  selector:
    matchLabels: {app: {{ . }}}
  template:
    metadata:
      labels: {app: {{ . }}}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: app
          image: busybox:1.37
          command:
            - sh
            - -c
            - |
              echo "level=$level"
              case "$level" in oops) exit 1 ;; broken) errors=1 ;; esac
              echo "shop_errors ${errors:-0}" >/tmp/metrics.txt
              exec httpd -f -p 8080 -h /tmp
          ports: [{name: metrics, containerPort: 8080}]
          readinessProbe: {tcpSocket: {port: metrics}, periodSeconds: 2}
          envFrom:
            - configMapRef: {name: app}
{{- end }}
