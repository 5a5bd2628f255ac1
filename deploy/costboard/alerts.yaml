# Every web pod gives the same series, so each rule takes their maximum before it sums.
groups:
  - name: costboard
    rules:
      - alert: CostboardMetricsMissing
        expr: absent(costboard_month_observed_ratio)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Costboard's metrics cannot be scraped. Check its web pods and the token.
      - alert: CostboardSnapshotsLate
        expr: max by (cluster) (costboard_snapshot_late) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Snapshots of {{ $labels.cluster }} have stopped. `costboard doctor` says why.
      - alert: CostboardJobFailing
        expr: max by (kind, subject) (costboard_job_failing) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The job {{ $labels.kind }} {{ $labels.subject }} keeps failing. The Status page says why.
      - alert: CostboardLedgerBehind
        expr: max(costboard_month_unbuilt_hours) > 0
        for: 2h
        labels: {severity: warning}
        annotations:
          summary: The ledger has {{ $value }} cluster-hours of this month to build. Check the workers.
      - alert: CostboardCostsUnpriced
        expr: >-
          sum by (cluster) (max by (cluster, namespace, team, type, overhead) (costboard_month_unpriced_hours))
          >
          sum by (cluster) (max by (cluster, namespace, team, type, overhead) (costboard_month_unpriced_hours offset 30m))
        for: 2h
        labels: {severity: warning}
        annotations:
          summary: Something in {{ $labels.cluster }} has no price, so its costs are too low. The Status page names it.
      - record: cluster:costboard_run_rate_dollars_per_month:sum
        expr: sum by (cluster) (max by (cluster, namespace, team, type, overhead) (costboard_run_rate_dollars_per_month))
      - alert: CostboardRunRateHigh
        expr: >-
          cluster:costboard_run_rate_dollars_per_month:sum
          > 1.25 * max_over_time(cluster:costboard_run_rate_dollars_per_month:sum[7d] offset 1d)
          > 100 + max_over_time(cluster:costboard_run_rate_dollars_per_month:sum[7d] offset 1d)
        for: 2h
        labels: {severity: info}
        annotations:
          summary: '{{ $labels.cluster }} runs at ${{ printf "%.0f" $value }} a month, well above its peak of last week.'
