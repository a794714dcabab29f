- type: Exchange
  request: |
    !KubernetesGetResource
    api_version: v1
    kind: ConfigMap
    name: restamp-access-probe
    namespace: shop
    disable_cache: true
    field_masks: null
  response:
    type: Error
    message: Cannot find v1/ConfigMap named 'restamp-access-probe' inside of namespace 'Some("shop")'
- type: Exchange
  request: |
    !KubernetesListResourceNamespace
    api_version: v1
    kind: ConfigMap
    namespace: shop
    label_selector: null
    field_selector: null
    field_masks:
    - metadata.name
  response:
    type: Success
    payload: '{"apiVersion":"v1","kind":"ConfigMapList","metadata":{},"items":[{"metadata":{"annotations":{},"creationTimestamp":"2026-12-25T19:35:59Z","managedFields":[],"name":"app-config","namespace":"shop","resourceVersion":"255","uid":"8d55fac9-4474-458b-94fb-434a5e877468"}}]}'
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
