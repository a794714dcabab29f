questions:
  - variable: track
    label: Track
    group: Settings
    type: enum
    options: [annotated, all]
    default: annotated
    tooltip: Track only workloads that opt in, or all that have not opted out and have no controlling owner.
  - variable: stamp
    label: Stamp style
    group: Settings
    type: enum
    options: [annotation, env, combined]
    default: annotation
    tooltip: One annotation for each source, one variable for each source, or a single annotation for all.
  - variable: envToken
    label: Value of a ConfigMap's variable
    group: Settings
    type: enum
    options: [digest, readable]
    default: digest
    tooltip: A hash of the content, or the content as text where that is short and safe.
  - variable: fingerprint
    label: Fingerprint
    group: Settings
    type: enum
    options: [content, resourceVersion]
    default: content
    tooltip: With resourceVersion any write to a source rolls, and nothing of its content is shown.
  - variable: refreshStamps
    label: Refresh stamps
    group: Settings
    type: enum
    options: [onEdit, onChange, always]
    default: onEdit
    tooltip: When stamps are made current although no source changed. Choose onChange if a later webhook rewrites templates.
  - variable: onMissingSource
    label: On a missing source
    group: Settings
    type: enum
    options: [warn, reject]
    default: warn
    tooltip: With reject, a new or edited pod template is refused while a required source or key is missing.
  - variable: onLookupFailure
    label: On a failed look-up
    group: Settings
    type: enum
    options: [warn, reject]
    default: warn
    tooltip: With reject, a new or edited pod template is refused while a source cannot be read.
  - variable: hold
    label: Change freeze
    group: Settings
    type: boolean
    default: false
    tooltip: Changes wait, for every workload, until this is lifted.
  - variable: dialects
    label: Other tools' annotations
    group: Settings
    type: array[
    default: [fabric8, reloader, wave]
    tooltip: Any of fabric8, reloader and wave.
  - variable: sourceKinds
    label: Kinds of source
    group: Settings
    type: array[
    default: [ConfigMap, Secret]
    tooltip: Any of ConfigMap, Secret and SecretProviderClass. A kind that is left out is never tracked.
  - variable: sharedNamespaces
    label: Shared namespaces
    group: Settings
    type: array[
    default: []
    tooltip: The only other namespaces that a workload may name sources in.
  - variable: workloads
    label: More kinds of workload
    group: Settings
    type: sequence[
    default: []
    tooltip: Each needs a rule in the policy too.
    sequence_questions:
      - variable: group
        label: API group
        type: string
        required: true
      - variable: kind
        label: Kind
        type: string
        required: true
      - variable: templatePath
        label: JSON pointer to the pod template
        type: string
        default: /spec/template
        required: true
  - variable: secretDigest
    label: Secrets' digests
    group: Settings
    type: enum
    options: [keyed, plain]
    default: keyed
    tooltip: With plain, whoever can read a pod can test guesses at its Secrets.
  - variable: secretDigestKey
    label: Key for Secrets' digests
    group: Settings
    type: map[
    hide_input: true
    tooltip: A Secret that holds a key of at least 16 bytes, or an empty one, whose uid is then the key. Fill in all three fields or none.
    subquestions:
      - variable: secretDigestKey.namespace
        label: Namespace
        type: string
      - variable: secretDigestKey.name
        label: Name
        type: string
      - variable: secretDigestKey.key
        label: Key
        type: string
  - variable: settingsFrom
    label: Live settings
    group: Settings
    type: map[
    hide_input: true
    tooltip: A ConfigMap whose settings override these. Fill in both fields or neither.
    subquestions:
      - variable: settingsFrom.namespace
        label: Namespace
        type: string
      - variable: settingsFrom.name
        label: Name
        type: string
  - variable: rollout
    label: Rollout
    group: Settings
    type: enum
    options: [immediate, paced]
    default: immediate
    tooltip: With paced, a change waits until the watcher releases it, a few workloads at a time.
  - variable: watchedNamespaces
    label: Namespaces with a watcher
    group: Settings
    type: array[
    tooltip: Paced workloads elsewhere are warned that nothing releases their changes. Unset for all.
  - variable: restart
    label: Restart mechanisms
    group: Settings
    type: map[
    hide_input: true
    tooltip: The default for a kind. All but rollout need the watcher, or restamp sync.
    subquestions:
      - variable: restart.StatefulSet
        label: StatefulSet
        type: enum
        options: [rollout, evict]
      - variable: restart.DaemonSet
        label: DaemonSet
        type: enum
        options: [rollout, evict]
      - variable: restart.CronJob
        label: CronJob
        type: enum
        options: [rollout, job]
      - variable: restart.Rollout
        label: Argo Rollout
        type: enum
        options: [rollout, restartAt]
  - variable: onSourceCreated
    label: When an optional source is created
    group: Settings
    type: enum
    options: [roll, ignore]
    default: roll
    tooltip: Whether that counts as a change.
  - variable: onSourceDeleted
    label: When an optional source is deleted
    group: Settings
    type: enum
    options: [roll, ignore]
    default: roll
    tooltip: Whether that counts as a change.
  - variable: sourceSelector
    label: Label selector for sources
    group: Settings
    type: string
    tooltip: ConfigMaps and Secrets that it does not match are ignored.
  - variable: pin
    label: Pin by default
    group: Settings
    type: enum
    options: [none, configMaps]
    default: none
    tooltip: Whether the pods of a tracked workload keep their version of its ConfigMaps.
  - variable: pinning
    label: Pinning
    group: Settings
    type: map[
    hide_input: true
    tooltip: The watcher's Lease. Set it only beside a rule for Pods, as the chart does.
    subquestions:
      - variable: pinning.leaseNamespace
        label: Namespace
        type: string
      - variable: pinning.leaseName
        label: Name
        type: string
      - variable: pinning.secrets
        label: Secrets can be pinned too
        type: boolean
