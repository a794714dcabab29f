# The chart's values that we recommend. docs/safe-rollouts.md shows them at work.

# A change goes to one workload first, and halts if that one fails.
pacing:
  enabled: true

# Pods keep their version of each ConfigMap, and a workload that fails is rolled back.
pinning:
  enabled: true
settings:
  pin: configMaps
