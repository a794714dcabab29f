apiVersion: v2
name: shop
description: The workloads of docs/safe-rollouts.md
version: 1.0.0
