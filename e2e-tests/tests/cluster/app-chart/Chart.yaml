apiVersion: v2
name: app
description: A ConfigMap and a workload, for the scenarios that run helm upgrade
version: 1.0.0
