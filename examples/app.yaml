# A Deployment that reads one key of a ConfigMap and all of a Secret. `make demo` runs on this.
apiVersion: v1
kind: ConfigMap
metadata:
  name: app-config
data:
  level: debug
  port: "8080"
---
apiVersion: v1
kind: Secret
metadata:
  name: db
stringData:
  password: example
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  annotations:
    restamp/track: "true"
spec:
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: web
          image: nginx:1.29
          env:
            - name: LOG_LEVEL
              valueFrom:
                configMapKeyRef: {name: app-config, key: level}
          envFrom:
            - secretRef: {name: db}
