# What kwok does in a kubelet's place. pods.rs describes the annotations that steer it.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: join}
spec:
  resourceRef: {apiGroup: v1, kind: Node}
  selector:
    matchExpressions:
      - jq: {key: .status.conditions, operator: DoesNotExist}
  steps:
    - patch: {subresource: status, root: status, template: 'conditions: [{type: Ready, status: "True"}]'}
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: set-health}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      # The pod is new, or its Ready condition is not what it should be.
      - jq:
          key: |
            (.metadata.annotations // {}) as $notes
            | ([$notes | del(."test/fails-on")[]] + [.spec.containers[].env[]?.value]) as $values
            | ($notes."test/broken" != null or any(($notes."test/fails-on" // "" | split(" "))[]; IN($values[]))) as $broken
            | (any(.status.conditions[]?; .type == "Ready" and .status == "True")) as $ready
            | .metadata.deletionTimestamp == null
              and (.status.phase == "Pending" or (.status.phase == "Running" and $ready == $broken))
          operator: In
          values: ["true"]
  delay:
    durationFrom:
      jq: {expression: '.metadata.annotations."test/start-delay" // "0s"'}
  steps:
    - patch:
        subresource: status
        root: status
        type: strategic
        template: |
          {{ $notes := or .metadata.annotations dict }}
          {{ $values := values (omit $notes "test/fails-on") }}
          {{ range .spec.containers }}{{ range .env }}{{ $values = append $values .value }}{{ end }}{{ end }}
          {{ $broken := hasKey $notes "test/broken" }}
          {{ range splitList " " (get $notes "test/fails-on") | compact }}{{ $broken = or $broken (has . $values) }}{{ end }}
          {{ $now := Now | Quote }}
          phase: Running
          startTime: {{ if .status.startTime }}{{ .status.startTime | Quote }}{{ else }}{{ $now }}{{ end }}
          conditions:
            - {type: Ready, status: "{{ ternary "False" "True" $broken }}", lastTransitionTime: {{ $now }}}
          containerStatuses:
          {{ $restarts := ternary 0 1 (and (eq .status.phase "Pending") (not $broken)) }}
          {{ range .spec.containers }}
            - name: {{ .name | Quote }}
              image: {{ .image | Quote }}
              ready: {{ not $broken }}
              restartCount: {{ $restarts }}
              state: {{ if $broken }}{waiting: {reason: CrashLoopBackOff}}{{ else }}{running: {startedAt: {{ $now }}}}{{ end }}
          {{ end }}
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: complete}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - jq:
          key: |
            .metadata.deletionTimestamp == null and .spec.restartPolicy != "Always"
            and .metadata.annotations."test/keeps-running" == null
            and any(.status.conditions[]?; .type == "Ready" and .status == "True")
          operator: In
          values: ["true"]
  steps:
    - patch:
        subresource: status
        root: status
        type: strategic
        template: |
          phase: Succeeded
          conditions:
            - {type: Ready, status: "False", reason: PodCompleted, lastTransitionTime: {{ Now | Quote }}}
          containerStatuses:
          {{ range .spec.containers }}
            - name: {{ .name | Quote }}
              image: {{ .image | Quote }}
              state: {terminated: {exitCode: 0, reason: Completed}}
          {{ end }}
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: remove}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      # kwok deletes by name. The event of its own deletion must not make it delete a StatefulSet's replacement.
      - jq: {key: '.metadata.deletionGracePeriodSeconds > 0', operator: In, values: ["true"]}
  steps:
    - delete: true
