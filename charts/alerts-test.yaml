# For `promtool test rules`. Each test lists all the alerts that fire, so it also shows that the others keep quiet.
rule_files: [tallyard/files/alerts.yaml]
tests:
  - name: a busy cluster with one failover and the usual races raises nothing
    interval: 1m
    input_series:
      - {series: 'tallyard_leader{pod="a"}', values: 1x20 0x40}
      - {series: 'tallyard_leader{pod="b"}', values: 0x20 1x40}
      - {series: tallyard_overdue_releases, values: 0x35 1x5}
      - {series: tallyard_assumed_releases_total, values: 3x40}
      - {series: tallyard_rollbacks_total, values: 3x40}
      - {series: 'tallyard_api_errors_total{action="Bind", code="409"}', values: 0+60x40}
      - {series: 'tallyard_api_errors_total{action="Create", code="403"}', values: 0+60x40}
      - {series: 'tallyard_queue_resources{queue="ml", resource="cpu", figure="guaranteed"}', values: 10x40}
      - {series: 'tallyard_queue_resources{queue="ml", resource="cpu", figure="used"}', values: 1x40}
      - {series: 'tallyard_queue_resources{queue="ml", resource="cpu", figure="reserved"}', values: 0x40}
      - {series: 'tallyard_queue_resources{queue="ml", resource="cpu", figure="pending"}', values: 4x40}
      - {series: 'tallyard_queue_resources{queue="ml", resource="memory", figure="guaranteed"}', values: 10x40}
      - {series: 'tallyard_queue_resources{queue="ml", resource="memory", figure="used"}', values: 10x40}
      - {series: 'tallyard_queue_resources{queue="ml", resource="memory", figure="reserved"}', values: 0x40}
    promql_expr_test:
      - {expr: &firing 'count by (alertname) (ALERTS{alertstate="firing"})', eval_time: 40m, exp_samples: []}

  - name: each alert fires on its trouble
    interval: 1m
    input_series:
      - {series: tallyard_leader, values: 0x20 1 0 1 0 1 0 1 0x20}
      - {series: tallyard_overdue_releases, values: 1x40}
      - {series: tallyard_assumed_releases_total, values: 0x35 1x5}
      - {series: tallyard_rollbacks_total, values: 0x35 1x5}
      - {series: 'tallyard_api_errors_total{action="Create", code="0"}', values: 0+60x40}
      - {series: 'tallyard_api_errors_total{action="Bind", code="403"}', values: 0+60x40}
      - {series: 'tallyard_queue_resources{queue="ml", resource="cpu", figure="guaranteed"}', values: 10x40}
      - {series: 'tallyard_queue_resources{queue="ml", resource="cpu", figure="used"}', values: 8x40}
      - {series: 'tallyard_queue_resources{queue="ml", resource="cpu", figure="reserved"}', values: 4x40}
      - {series: 'tallyard_queue_resources{queue="ml", resource="cpu", figure="pending"}', values: 4x40}
    promql_expr_test:
      - expr: *firing
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="TallyardHasNoLeader"}', value: 1}
          - {labels: '{alertname="TallyardLeaderKeepsChanging"}', value: 1}
          - {labels: '{alertname="TallyardReleaseIsOverdue"}', value: 1}
          - {labels: '{alertname="TallyardAssumedARelease"}', value: 1}
          - {labels: '{alertname="TallyardRolledBackAResize"}', value: 1}
          - {labels: '{alertname="TallyardQueueIsKeptFromItsGuarantee"}', value: 1}
          - {labels: '{alertname="TallyardCallsAreFailing"}', value: 2}
