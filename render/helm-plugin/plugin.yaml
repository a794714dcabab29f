# `helm plugin install` this folder, and Helm 4 takes `--post-renderer restamp`.
# For a chart with Secrets, pass `--settings=FILE` or `--secret-digest=plain` in `--post-renderer-args`.
apiVersion: v1
type: postrenderer/v1
name: restamp
version: 0.3.0
runtime: subprocess
runtimeConfig:
  platformCommand:
    - command: restamp
      args: [render]
