# A Prometheus rule file. The chart wraps it in a PrometheusRule, and charts/alerts-test.yaml tests it.
groups:
  - name: tallyard
    rules:
      - alert: TallyardHasNoLeader
        expr: absent(tallyard_leader == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica of Tallyard is placing pods.
      - alert: TallyardLeaderKeepsChanging
        # Every new leader is a new process, and a restarted container keeps its series.
        expr: count(max_over_time(tallyard_leader[30m]) == 1) > 4 or sum(resets(tallyard_leader[30m])) > 3
        labels: {severity: warning}
        annotations:
          summary: Tallyard's leader has changed four times or more in half an hour.
      - alert: TallyardReleaseIsOverdue
        expr: max(tallyard_overdue_releases) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Pods have outlasted their grace period and are still charged.
      - alert: TallyardAssumedARelease
        expr: sum(increase(tallyard_assumed_releases_total[15m])) > 0
        labels: {severity: info}
        annotations:
          summary: A charge was released without the kubelet's word.
      - alert: TallyardRolledBackAResize
        expr: sum(increase(tallyard_rollbacks_total[15m])) > 0
        labels: {severity: info}
        annotations:
          summary: A kubelet did not confirm an increase in time.
      - alert: TallyardQueueIsKeptFromItsGuarantee
        expr: >-
          max by (queue) (
            (tallyard_queue_resources{figure="used"} - ignoring (figure) tallyard_queue_resources{figure="reserved"})
            / ignoring (figure) (tallyard_queue_resources{figure="guaranteed"} > 0)
          ) < 0.5
          and max by (queue) (tallyard_queue_resources{figure="pending"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Queue {{ $labels.queue }} has work waiting and runs under half its guarantee.
      - alert: TallyardCallsAreFailing
        # Races cause 404 and 409, disruption budgets 429, and tenants' quotas and templates the refusals of a Create.
        expr: >-
          sum by (action) (rate(tallyard_api_errors_total{action!="Create", code!~"404|409|429"}[5m])
          or rate(tallyard_api_errors_total{code="0"}[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The API server keeps refusing or not answering Tallyard's {{ $labels.action }} calls.
