# Prometheus's alerting rules for poolkeeper itself. They expect a scrape job named poolkeeper.
groups:
  - name: poolkeeper
    rules:
      - alert: PoolkeeperDown
        expr: up{job="poolkeeper"} == 0 or absent(up{job="poolkeeper"})
        for: 5m
        annotations: {summary: "poolkeeper's server or its Redis does not answer"}
      - alert: PoolkeeperHasNoWorker
        expr: poolkeeper_workers{state="working"} == 0
        for: 5m
        annotations: {summary: "No worker serves pool {{ $labels.pool }}, so runs and rules stand still"}
      - alert: PoolkeeperRunStopped
        expr: poolkeeper_runs_stopped > 0
        for: 15m
        annotations: {summary: "A run on pool {{ $labels.pool }} waits for retry, skip or cancel"}
      - alert: PoolkeeperHoldNotInForce
        expr: poolkeeper_hosts_behind > 0
        for: 1h
        annotations: {summary: "Some hosts of pool {{ $labels.pool }} have not taken up their holds"}
      - alert: PoolkeeperFrozen
        expr: poolkeeper_frozen == 1
        for: 1d
        annotations: {summary: "Pool {{ $labels.pool }} has been frozen for a day"}
      - alert: PoolkeeperRuleFailing
        expr: poolkeeper_rule_failing == 1
        for: 15m
        annotations: {summary: "Rule {{ $labels.rule }} does not work"}
      - alert: PoolkeeperBreakerTripped
        expr: poolkeeper_rule_tripped == 1
        for: 5m
        annotations: {summary: "Rule {{ $labels.rule }} applies to more hosts than max_held lets it close"}
      - alert: PoolkeeperHostsNeedAPerson
        expr: poolkeeper_rule_hosts{state="needs-a-person"} > 0
        for: 1h
        annotations: {summary: "Rule {{ $labels.rule }} can do no more for {{ $value }} hosts"}
      - alert: PoolkeeperHostsOverdue
        expr: poolkeeper_rule_hosts_overdue > 0
        annotations: {summary: "{{ $value }} hosts are past the deadline of rule {{ $labels.rule }}"}
