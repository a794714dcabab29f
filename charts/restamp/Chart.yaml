apiVersion: v2
name: restamp
description: Roll workloads when the ConfigMaps and Secrets that they use change
type: application
version: 0.3.0
appVersion: 0.3.0
keywords: [kubewarden, configmap, secret, reload]
