- type: Exchange
  request: |
    !KubernetesGetResource
    api_version: v1
    kind: ConfigMap
    name: app-config
    namespace: shop
    disable_cache: true
    field_masks: null
  response:
    type: Success
    payload: '{"apiVersion":"v1","kind":"ConfigMap","metadata":{"creationTimestamp":"2026-12-25T19:35:59Z","managedFields":[{"apiVersion":"v1","fieldsType":"FieldsV1","fieldsV1":{"f:data":{".":{},"f:level":{},"f:port":{}}},"manager":"kubectl-create","operation":"Update","time":"2026-12-25T19:35:59Z"}],"name":"app-config","namespace":"shop","resourceVersion":"255","uid":"8d55fac9-4474-458b-94fb-434a5e877468"},"data":{"level":"debug","port":"8080"}}'
- type: Exchange
  request: |
    !KubernetesGetResource
    api_version: v1
    kind: Secret
    name: db
    namespace: shop
    disable_cache: true
    field_masks: null
  response:
    type: Success
    payload: '{"apiVersion":"v1","kind":"Secret","metadata":{"creationTimestamp":"2026-12-25T19:35:59Z","managedFields":[{"apiVersion":"v1","fieldsType":"FieldsV1","fieldsV1":{"f:data":{".":{},"f:password":{}},"f:type":{}},"manager":"kubectl-create","operation":"Update","time":"2026-12-25T19:35:59Z"}],"name":"db","namespace":"shop","resourceVersion":"256","uid":"ba2ecd9b-ddc4-4ec5-919e-3c9851374c74"},"data":{"password":"ZXhhbXBsZQ=="},"type":"Opaque"}'
