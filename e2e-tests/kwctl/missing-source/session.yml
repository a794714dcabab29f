- type: Exchange
  request: |
    !KubernetesGetResource
    api_version: v1
    kind: Secret
    name: absent
    namespace: shop
    disable_cache: true
    field_masks: null
  response:
    type: Error
    message: Cannot find v1/Secret named 'absent' inside of namespace 'Some("shop")'
