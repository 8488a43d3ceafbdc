# Series have one sample a minute. Most cases list every alert that has fired at any time up to `eval_time`.
rule_files: [rules.yml]
evaluation_interval: 1m

tests:
  - name: a busy replica and a standby that goes away raise nothing
    interval: 1m
    input_series:
      - &up {series: 'up{job="argand",instance="a"}', values: 1x60}
      - &ready {series: 'argand_ready{job="argand",instance="a"}', values: 1x60}
      - &busy {series: 'argand_messages_total{job="argand",instance="a",outcome="mapped"}', values: 0+12000x60}
      - &forwards_none {series: 'argand_forwarded_records_total{job="argand",instance="a"}', values: 0x60}
      - {series: 'argand_consumer_lag{job="argand",instance="a"}', values: 20x60}
      - {series: 'argand_checkpoint_due_timestamp_seconds{job="argand",instance="a"}', values: 30+60x60}
      - {series: 'argand_open_alarms{job="argand",instance="a"}', values: 0x60}
      - {series: 'up{job="argand",instance="b"}', values: 1x30 0x29}
      - {series: 'argand_ready{job="argand",instance="b"}', values: 1x30 stale}
      - {series: 'argand_messages_total{job="argand",instance="b",outcome="mapped"}', values: 0x30 stale}
      - {series: 'argand_forwarded_records_total{job="argand",instance="b"}', values: 0x30 stale}
      - {series: 'argand_consumer_lag{job="argand",instance="b"}', values: 0x30 stale}
      - {series: 'argand_checkpoint_due_timestamp_seconds{job="argand",instance="b"}', values: 0x30 stale}
    promql_expr_test: &nothing_fires
      - expr: &fired group by (alertname) (count_over_time(ALERTS{alertstate="firing"}[2h]))
        eval_time: 1h
        exp_samples: []

  - name: an idle topic raises nothing, even with one Kafka failure and one late record
    interval: 1m
    input_series:
      - *up
      - *ready
      - *forwards_none
      - {series: 'argand_messages_total{job="argand",instance="a",outcome="mapped"}', values: 500x40 501x19}
      - {series: 'argand_consumer_lag{job="argand",instance="a"}', values: 0x39 1 0x19}
      - {series: 'argand_errors_total{job="argand",instance="a",kind="kafka"}', values: 0x10 1x49}
      - {series: 'argand_checkpoint_due_timestamp_seconds{job="argand",instance="a"}', values: 0x40 30 0x18}
    promql_expr_test: *nothing_fires

  - name: a short restart raises nothing
    interval: 1m
    input_series:
      - *forwards_none
      - {series: 'up{job="argand",instance="a"}', values: 1x10 0 0 1x47}
      - {series: 'argand_ready{job="argand",instance="a"}', values: 1x10 stale _ 0 0 1x45}
      - series: argand_messages_total{job="argand",instance="a",outcome="mapped"}
        values: 0+12000x10 stale _ 0 0+12000x46
    promql_expr_test: *nothing_fires

  - name: the last replica leaves DNS
    interval: 1m
    input_series:
      - {series: 'up{job="argand",instance="a"}', values: 1x10 stale}
    promql_expr_test:
      - {expr: *fired, eval_time: 13m, exp_samples: []}
      - {expr: *fired, eval_time: 14m, exp_samples: &down [{labels: '{alertname="ArgandDown"}', value: 1}]}

  - name: the only replica stops answering
    interval: 1m
    input_series:
      - {series: 'up{job="argand",instance="a"}', values: 1x10 0x49}
    promql_expr_test:
      - {expr: *fired, eval_time: 14m, exp_samples: *down}

  - name: input piles up and nothing is committed, which is a stall and no more
    interval: 1m
    input_series:
      - *up
      - *ready
      - *forwards_none
      - &halts {series: 'argand_messages_total{job="argand",instance="a",outcome="mapped"}', values: 0+12000x9 120000x50}
      - {series: 'argand_consumer_lag{job="argand",instance="a"}', values: 0x9 0+12000x50}
    promql_expr_test:
      - {expr: *fired, eval_time: 15m, exp_samples: []}
      - {expr: *fired, eval_time: 17m, exp_samples: &stalled [{labels: '{alertname="ArgandStalled"}', value: 1}]}
      - {expr: *fired, eval_time: 1h, exp_samples: *stalled}

  - name: a replica that stays unready has stalled, though it reports no lag
    interval: 1m
    input_series:
      - *up
      - *halts
      - *forwards_none
      - {series: 'argand_ready{job="argand",instance="a"}', values: 1x10 0x49}
      - {series: 'argand_consumer_lag{job="argand",instance="a"}', values: 0x60}
    promql_expr_test:
      - {expr: *fired, eval_time: 17m, exp_samples: *stalled}

  - name: a replica whose every commit fails has stalled, though it looks ready
    interval: 1m
    input_series:
      - *up
      - *ready
      - *halts
      - *forwards_none
      - {series: 'argand_errors_total{job="argand",instance="a",kind="kafka"}', values: 0x9 0+2x50}
    promql_expr_test:
      - {expr: *fired, eval_time: 17m, exp_samples: *stalled}

  - name: a replica that only forwards has not stalled
    interval: 1m
    input_series:
      - *up
      - {series: 'argand_messages_total{job="argand",instance="a",outcome="mapped"}', values: 0x60}
      - {series: 'argand_forwarded_records_total{job="argand",instance="a"}', values: 0+12000x60}
      - {series: 'argand_consumer_lag{job="argand",instance="a"}', values: 20x60}
    promql_expr_test: *nothing_fires

  - name: lag keeps growing
    interval: 1m
    input_series:
      - *up
      - *busy
      - *forwards_none
      - {series: 'argand_consumer_lag{job="argand",instance="a"}', values: 0x9 0+3000x50}
    promql_expr_test:
      - {expr: *fired, eval_time: 20m, exp_samples: []}
      - {expr: *fired, eval_time: 26m, exp_samples: [{labels: '{alertname="ArgandLagGrowing"}', value: 1}]}

  - name: a backlog that drains raises nothing
    interval: 1m
    input_series:
      - *up
      - *busy
      - *forwards_none
      - {series: 'argand_consumer_lag{job="argand",instance="a"}', values: 0x9 5000000-10000x50}
    promql_expr_test: *nothing_fires

  - name: lag that grows but is under 30 s of work raises nothing
    interval: 1m
    input_series:
      - *up
      - *busy
      - *forwards_none
      - {series: 'argand_consumer_lag{job="argand",instance="a"}', values: 2000+50x60}
    promql_expr_test: *nothing_fires

  - name: a few records waiting on a slow topic raise nothing
    interval: 1m
    input_series:
      - *up
      - *forwards_none
      - {series: 'argand_messages_total{job="argand",instance="a",outcome="mapped"}', values: 0+6x60}
      - {series: 'argand_consumer_lag{job="argand",instance="a"}', values: 0+1x60}
    promql_expr_test: *nothing_fires

  - name: a fifth of the input is rejected
    interval: 1m
    input_series:
      - *up
      - *busy
      - {series: 'argand_messages_total{job="argand",instance="a",outcome="rejected"}', values: 0x9 0+3000x50}
    promql_expr_test:
      - {expr: *fired, eval_time: 19m, exp_samples: []}
    alert_rule_test:
      - alertname: ArgandRejecting
        eval_time: 24m
        exp_alerts:
          - exp_labels: {job: argand, severity: warning}
            exp_annotations:
              summary: 20% of the input is rejected.
              description: Each record in the rejected topic gives its reason.

  - name: a slow topic is wholly rejected
    interval: 1m
    input_series:
      - *up
      - {series: 'argand_messages_total{job="argand",instance="a",outcome="rejected"}', values: 0+1x60}
    promql_expr_test:
      - {expr: *fired, eval_time: 25m, exp_samples: [{labels: '{alertname="ArgandRejecting"}', value: 1}]}

  - name: a trickle of rejects and one bad batch raise nothing
    interval: 1m
    input_series:
      - *up
      - *busy
      - {series: 'argand_messages_total{job="argand",instance="a",outcome="rejected"}', values: 0+100x20 50000+100x39}
    promql_expr_test: *nothing_fires

  - name: a few rejects on a quiet topic raise nothing
    interval: 1m
    input_series:
      - *up
      - series: argand_messages_total{job="argand",instance="a",outcome="rejected"}
        values: 0x10 1x2 2x2 3x2 4x2 5x2 6x34
    promql_expr_test: *nothing_fires

  - name: checkpoints 50 minutes apart raise nothing
    interval: 1m
    input_series:
      - *up
      - {series: 'argand_checkpoint_due_timestamp_seconds{job="argand",instance="a"}', values: 3000x51 6060x8}
    promql_expr_test: *nothing_fires

  - name: a checkpoint that was due at 10 minutes does not come
    interval: 1m
    input_series:
      - *up
      - {series: 'argand_checkpoint_due_timestamp_seconds{job="argand",instance="a"}', values: 600x60}
    promql_expr_test:
      - {expr: *fired, eval_time: 15m, exp_samples: []}
    alert_rule_test:
      - alertname: ArgandCheckpointStale
        eval_time: 16m
        exp_alerts:
          - exp_labels: {job: argand, instance: a, severity: warning}
            exp_annotations:
              summary: A checkpoint of a is 6m 0s overdue.
              description: A restore must replay all input since the last checkpoint. See the replica's log.

  - name: open alarms are one alert, which outlasts a handover and ends after they close
    interval: 1m
    input_series:
      - *up
      - {series: 'argand_open_alarms{job="argand",instance="a"}', values: 0x9 2x9 0x40}
      - {series: 'argand_open_alarms{job="argand",instance="b"}', values: 0x21 2x7 0x30}
    alert_rule_test:
      - {alertname: ArgandAlarmsOpen, eval_time: 9m, exp_alerts: []}
      - alertname: ArgandAlarmsOpen
        eval_time: 10m
        exp_alerts: &two_alarms
          - exp_labels: {job: argand, severity: warning}
            exp_annotations:
              summary: "Open alarms: 2."
              description: The page and the alerts topic say which, and why.
      - {alertname: ArgandAlarmsOpen, eval_time: 21m, exp_alerts: *two_alarms}
      - {alertname: ArgandAlarmsOpen, eval_time: 22m, exp_alerts: *two_alarms}
      - {alertname: ArgandAlarmsOpen, eval_time: 34m, exp_alerts: []}

  - name: the whole feed goes quiet
    interval: 1m
    input_series:
      - *up
      - {series: 'argand_feed_outage{job="argand",instance="a"}', values: 0x9 1x9 0x40}
    promql_expr_test:
      - {expr: *fired, eval_time: 9m, exp_samples: []}
      - {expr: *fired, eval_time: 11m, exp_samples: [{labels: '{alertname="ArgandFeedOutage"}', value: 1}]}
      - {expr: 'ALERTS{alertname="ArgandFeedOutage"}', eval_time: 22m, exp_samples: []}

  - name: a notifier that restarts, and whose pages wait less than a minute, raises nothing
    interval: 1m
    input_series:
      - *up
      - {series: 'up{job="argand-notify",instance="n"}', values: 1x10 0 stale 1x47}
      - {series: 'argand_notify_healthy{job="argand-notify",instance="n"}', values: 1x10 stale _ 1x47}
      - {series: 'argand_notify_longest_wait_seconds{job="argand-notify",instance="n"}', values: 0x10 stale _ 50x47}
      - {series: 'argand_notify_events_total{job="argand-notify",instance="n",outcome="delivered"}', values: 0+5x60}
      - {series: 'argand_notify_events_total{job="argand-notify",instance="n",outcome="dropped"}', values: 0x60}
    promql_expr_test: *nothing_fires

  - name: the notifier leaves DNS
    interval: 1m
    input_series:
      - *up
      - {series: 'up{job="argand-notify",instance="n"}', values: 1x10 stale}
    promql_expr_test: &notifier_is_down
      - {expr: *fired, eval_time: 13m, exp_samples: []}
      - {expr: *fired, eval_time: 14m, exp_samples: [{labels: '{alertname="ArgandNotifierDown"}', value: 1}]}

  - name: one of two notifiers stops answering
    interval: 1m
    input_series:
      - *up
      - {series: 'up{job="argand-notify",instance="m"}', values: 1x60}
      - {series: 'up{job="argand-notify",instance="n"}', values: 1x10 0x49}
    promql_expr_test: *notifier_is_down

  - name: the notifier answers but is not healthy
    interval: 1m
    input_series:
      - *up
      - {series: 'up{job="argand-notify",instance="n"}', values: 1x60}
      - {series: 'argand_notify_healthy{job="argand-notify",instance="n"}', values: 1x10 0x49}
    promql_expr_test: *notifier_is_down

  - name: a page is late, and is dropped in the end
    interval: 1m
    input_series:
      - *up
      - {series: 'argand_notify_longest_wait_seconds{job="argand-notify",instance="n"}', values: 0+60x59 0x70}
      - {series: 'argand_notify_events_total{job="argand-notify",instance="n",outcome="dropped"}', values: 0x59 1x70}
    alert_rule_test:
      - {alertname: ArgandPagesLate, eval_time: 2m, exp_alerts: []}
      - alertname: ArgandPagesLate
        eval_time: 3m
        exp_alerts:
          - exp_labels: {job: argand-notify, instance: "n", severity: warning}
            exp_annotations:
              summary: A page has waited 3m 0s in n.
              description: The receiver is down or slow, or keeps failing one event. The notifier's log names the event.
      - {alertname: ArgandPagesLate, eval_time: 61m, exp_alerts: []}
      - {alertname: ArgandPagesDropped, eval_time: 59m, exp_alerts: []}
      - {alertname: ArgandPagesDropped, eval_time: 125m, exp_alerts: []}
    promql_expr_test:
      - expr: group by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 61m
        exp_samples: [{labels: '{alertname="ArgandPagesDropped"}', value: 1}]
