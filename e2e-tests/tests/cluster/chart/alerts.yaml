# For `promtool test rules`, with the rules that everything.yaml renders. It sets an hour's wait.
rule_files: [rules.json]
tests:
  - name: a healthy watcher, and a policy server that restarts
    interval: 1m
    input_series:
      - {series: 'restamp_ready{job="w"}', values: 1x20 0 0 1x40}
      - {series: 'restamp_retrying_workloads{job="w"}', values: 0x10 3 3 0x50}
      - {series: 'restamp_touches_total{job="w",outcome="unanswered"}', values: 0x10 6 9x50}
      - {series: 'restamp_change_waiting_seconds{job="w",namespace="shop",source="secret/db"}', values: 0+60x59 stale}
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[1h])
        eval_time: 60m
        exp_samples: []

  - name: the policy does not answer from minute 5 to 30, for two replicas
    interval: 1m
    input_series:
      - {series: 'restamp_ready{job="w"}', values: 1x60}
      - {series: 'restamp_retrying_workloads{job="w",pod="a"}', values: 0x4 1x25 0x30}
      - {series: 'restamp_retrying_workloads{job="w",pod="b"}', values: 0x4 1x25 0x30}
      - {series: 'restamp_touches_total{job="w",outcome="unanswered"}', values: 0x4 1+1x25 26x30}
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 16m
        exp_samples:
          - {labels: 'ALERTS{alertname="RestampPolicyNotAnswering",alertstate="firing",job="w",severity="warning"}', value: 1}
      - {expr: ALERTS, eval_time: 32m, exp_samples: []}

  - name: a source that cannot be read is no silent policy
    interval: 1m
    input_series:
      - {series: 'restamp_ready{job="w"}', values: 1x30}
      - {series: 'restamp_retrying_workloads{job="w"}', values: 1x30}
      - {series: 'restamp_touches_total{job="w",outcome="unreadable"}', values: 0+1x30}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 30m, exp_samples: []}

  - name: two halts, of which one then lasts too long
    interval: 1m
    input_series:
      - {series: 'restamp_ready{job="w"}', values: 1x70}
      - {series: 'restamp_source_halted{job="w",pod="a",namespace="shop",source="secret/db"}', values: 1x70}
      - {series: 'restamp_source_halted{job="w",pod="b",namespace="shop",source="secret/db"}', values: 1x70}
      - {series: 'restamp_source_halted{job="w",pod="a",namespace="mail",source="configmap/app"}', values: 1x9 stale}
      - {series: 'restamp_change_waiting_seconds{job="w",namespace="shop",source="secret/db"}', values: 0+60x70}
    promql_expr_test:
      - expr: count by (alertname, namespace, source) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="RestampChangeHalted",namespace="shop",source="secret/db"}', value: 1}
          - {labels: '{alertname="RestampChangeHalted",namespace="mail",source="configmap/app"}', value: 1}
      - {expr: 'ALERTS{alertname!="RestampChangeHalted"}', eval_time: 60m, exp_samples: []}
      - expr: count by (alertname, namespace, source) (ALERTS{alertstate="firing",alertname!="RestampChangeHalted"})
        eval_time: 61m
        exp_samples:
          - {labels: '{alertname="RestampChangeWaitingTooLong",namespace="shop",source="secret/db"}', value: 1}
    alert_rule_test:
      - alertname: RestampChangeHalted
        eval_time: 60m
        exp_alerts:
          - exp_labels: {job: w, namespace: shop, source: secret/db, severity: warning}
            exp_annotations:
              summary: A change of secret/db broke a workload in shop, and goes no further
              description: "`restamp rollout status -n shop secret/db` names the workload that failed. Revert or fix the source where it is defined."
              runbook_url: https://wiki.test/on-call#restampchangehalted

  - name: no watcher is ready
    interval: 1m
    input_series:
      - {series: 'restamp_ready{job="w"}', values: 1x4 0x20}
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 16m
        exp_samples:
          - {labels: 'ALERTS{alertname="RestampWatcherDown",alertstate="firing",severity="warning"}', value: 1}
