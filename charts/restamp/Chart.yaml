apiVersion: v2
name: restamp
description: Roll workloads when the ConfigMaps and Secrets that they use change
type: application
version: 0.1.0
appVersion: 0.1.0
keywords: [kubewarden, configmap, secret, reload]
