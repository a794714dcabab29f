# Values that YAML readers disagree on. values.json is what kubectl makes of the spec.
---
apiVersion: example.com/v1
kind: Fleet
metadata:
  name: values
spec:
  integers: [0440, 0o440, 0x1F, 0b101, -0b11, 1_000, +12, -0, 9007199254740993, 9223372036854775807, -9223372036854775808]
  floats: [0.5, .5, .2_5, 1.5e-7, 1e21]
  booleans: [on, Off, y, N, yes, "on", 'no', oN]
  nulls: [~, null, Null, "null", ""]
  texts: ["0440", "1e3", 1.2.3, 12:30:45, 2026-01-02, 2026-01-02T03:04:05Z, 0x, "<<", =, 100m, -, inf, "a: b", "#", " a "]
  tagged: [!!str 0440, !!int "12", !!binary aGk=, !custom 12, !!binary aGl=]
  keys: {on: 1, 0440: 2, 1.10: 3, 1.5e7: 4, "yes": 5}
  base: &base {a: 1, b: 2}
  merged: {<<: *base, b: 3}
  mergedLast: {b: 3, <<: *base}
  mergedMany: {<<: [{a: 0}, *base]}
  mergedTagged: {!!merge <<: *base, <<: {}}
  lessIndented: "one
 two"
  twice: {a: 1, a: 2}
  escapes: "\t\r\e\u0085\u2028\U0001F600"
  kept: |+
    ---
      indented

  folded: >-
    one
    two
  last: |
    # no comment
---
