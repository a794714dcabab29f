# For `promtool test rules`, with the rules that everything.yaml renders. It sets an hour's wait.
rule_files: [rules.json]
tests:
  - name: a healthy watcher, and a policy server that restarts
    interval: 1m
    input_series:
      - {series: 'restamp_ready{job="w"}', values: 1x20 0 0 1x40}
      - {series: 'restamp_retrying_workloads{job="w"}', values: 0x10 3 3 0x50}
      - {series: 'restamp_touches_total{job="w",outcome="unanswered"}', values: 0x10 6 9x50}
      - {series: 'restamp_halted_changes{job="w"}', values: 0x60}
      - {series: 'restamp_oldest_waiting_change_seconds{job="w"}', values: 0+60x59 0}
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

  - name: a halt that only the leader knows of, which then lasts too long
    interval: 1m
    input_series:
      - {series: 'restamp_ready{job="w"}', values: 1x70}
      - {series: 'restamp_halted_changes{job="w",pod="a"}', values: 1x70}
      - {series: 'restamp_halted_changes{job="w",pod="b"}', values: 0x70}
      - {series: 'restamp_oldest_waiting_change_seconds{job="w"}', values: 0+60x70}
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 60m
        exp_samples:
          - {labels: 'ALERTS{alertname="RestampChangeHalted",alertstate="firing",job="w",severity="warning"}', value: 1}
      - expr: ALERTS{alertstate="firing",alertname!="RestampChangeHalted"}
        eval_time: 61m
        exp_samples:
          - {labels: 'ALERTS{alertname="RestampChangeWaitingTooLong",alertstate="firing",job="w",severity="warning"}', value: 1}

  - name: no watcher is ready
    interval: 1m
    input_series:
      - {series: 'restamp_ready{job="w"}', values: 1x4 0x20}
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 16m
        exp_samples:
          - {labels: 'ALERTS{alertname="RestampWatcherDown",alertstate="firing",severity="warning"}', value: 1}
