rule_files:
  - alerts.yml

tests:
  - name: an ordinary redeploy is silent
    interval: 1m
    input_series:
      - series: gatekeeper_upstream_state{instance="a", state="down"}
        values: 0 1 0x20
      - series: gatekeeper_epochs_total{instance="a", cause="unreachable"}
        values: 0 1x21
      - series: gatekeeper_epochs_total{instance="a", cause="surprises"}
        values: 0 1x21
      - series: gatekeeper_waiters{instance="a", class="initial"}
        values: 0 9000 6000 3000 0x18
      - series: gatekeeper_refused_total{instance="a", class="initial", reason="timeout"}
        values: 0 0 4000 6000x19
      - series: gatekeeper_oldest_permit_age_seconds{instance="a", class="existing"}
        values: 0+60x22
    alert_rule_test:
      - { alertname: GatekeeperUpstreamDown, eval_time: 1m, exp_alerts: [] }
      - { alertname: GatekeeperUpstreamDown, eval_time: 3m, exp_alerts: [] }
      - { alertname: GatekeeperSaturated, eval_time: 4m, exp_alerts: [] }
      - { alertname: GatekeeperSaturated, eval_time: 12m, exp_alerts: [] }
      - { alertname: GatekeeperRepeatedEpochs, eval_time: 5m, exp_alerts: [] }
      - { alertname: GatekeeperPermitHeldTooLong, eval_time: 20m, exp_alerts: [] }

  - name: the upstream stays down
    interval: 1m
    input_series:
      - series: gatekeeper_upstream_state{instance="a", state="down"}
        values: 0 1x5
    alert_rule_test:
      - { alertname: GatekeeperUpstreamDown, eval_time: 2m, exp_alerts: [] }
      - alertname: GatekeeperUpstreamDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: critical, instance: a, state: down }
            exp_annotations:
              summary: a has not reached its upstream for 2 minutes.

  - name: one shard fails every request, and then freezes
    interval: 1m
    input_series:
      - series: gatekeeper_finding{instance="a", upstream="eu", finding="requests_failing", level="critical"}
        values: 0 1 1 0x3
      - series: gatekeeper_finding{instance="a", upstream="eu", finding="upstream_frozen", level="critical"}
        values: 0 0 0 1x3
      - series: gatekeeper_finding{instance="a", upstream="us", finding="requests_failing", level="critical"}
        values: 0x6
    alert_rule_test:
      - { alertname: GatekeeperRequestsFailing, eval_time: 2m, exp_alerts: [] }
      - alertname: GatekeeperRequestsFailing
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: critical, instance: a, upstream: eu }
            exp_annotations:
              summary: Nearly every request through a (eu) has failed or gone unanswered for 2 minutes.

  - name: one table fails, behind a proxy that is not trusted
    interval: 1m
    input_series:
      - series: gatekeeper_finding{instance="a", finding="tables_failing", level="warning"}
        values: 1x30
      - series: gatekeeper_finding{instance="a", finding="untrusted_proxy", level="hint"}
        values: 1x30
    alert_rule_test:
      - { alertname: GatekeeperTablesFailing, eval_time: 4m, exp_alerts: [] }
      - alertname: GatekeeperTablesFailing
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations:
              summary: Requests for some tables on a have failed or hung for 5 minutes. gatekeeper status names them.
      - alertname: GatekeeperUntrustedProxy
        eval_time: 30m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations:
              summary: a counts everybody behind a proxy as one client.

  - name: clients that reach no shard raise one alert
    interval: 1m
    input_series:
      - series: gatekeeper_finding{instance="a", upstream="eu", finding="turned_away", level="notice"}
        values: 1x10
      - series: gatekeeper_finding{instance="a", upstream="us", finding="turned_away", level="notice"}
        values: 1x10
    alert_rule_test:
      - alertname: GatekeeperTurningAway
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations:
              summary: a has refused connections, or requests for no known shard, for 10 minutes.

  - name: a pause in a dry run holds nobody
    interval: 1m
    input_series:
      - series: gatekeeper_paused{instance="a"}
        values: 1x10
      - series: gatekeeper_dry_run{instance="a"}
        values: 1x10
    alert_rule_test:
      - { alertname: GatekeeperPaused, eval_time: 10m, exp_alerts: [] }

  - name: a queue that lasts
    interval: 1m
    input_series:
      - series: gatekeeper_waiters{instance="a", class="existing"}
        values: 50x15
    alert_rule_test:
      - { alertname: GatekeeperSaturated, eval_time: 9m, exp_alerts: [] }
      - alertname: GatekeeperSaturated
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, class: existing }
            exp_annotations:
              summary: Requests of class existing have queued or been refused on a for 10 minutes.

  - name: refusals that last, with no queue
    interval: 1m
    input_series:
      - series: gatekeeper_waiters{instance="a", class="initial"}
        values: 0x15
      - series: gatekeeper_refused_total{instance="a", class="initial", reason="full"}
        values: 0+100x15
      - series: gatekeeper_refused_total{instance="b", class="initial", reason="quarantined"}
        values: 0+100x15
    alert_rule_test:
      - alertname: GatekeeperSaturated
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, class: initial }
            exp_annotations:
              summary: Requests of class initial have queued or been refused on a for 10 minutes.

  - name: creations hang
    interval: 1m
    input_series:
      - series: gatekeeper_oldest_permit_age_seconds{instance="a", class="initial"}
        values: 2 110x10
    alert_rule_test:
      - { alertname: GatekeeperPermitHeldTooLong, eval_time: 5m, exp_alerts: [] }
      - alertname: GatekeeperPermitHeldTooLong
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, class: initial }
            exp_annotations:
              summary: Permits of class initial are held for over a minute on a.

  - name: a crash loop
    interval: 1m
    input_series:
      - series: gatekeeper_epochs_total{instance="a", cause="unreachable"}
        values: 0+1x10
      - series: gatekeeper_epochs_total{instance="b", cause="operator"}
        values: 0+1x10
    alert_rule_test:
      - { alertname: GatekeeperRepeatedEpochs, eval_time: 3m, exp_alerts: [] }
      - alertname: GatekeeperRepeatedEpochs
        eval_time: 8m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations:
              summary: The upstream of a keeps restarting or losing its shapes.

  - name: a forgotten pause
    interval: 1m
    input_series:
      - series: gatekeeper_paused{instance="a"}
        values: 1x10
    alert_rule_test:
      - { alertname: GatekeeperPaused, eval_time: 4m, exp_alerts: [] }
      - alertname: GatekeeperPaused
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: critical, instance: a }
            exp_annotations:
              summary: a has been paused for 5 minutes, and serves no new request.

  - name: a full quarantine
    interval: 1m
    input_series:
      - series: gatekeeper_quarantine_untracked_total{instance="a", rule="failures"}
        values: 0 0 0 7x30
    alert_rule_test:
      - { alertname: GatekeeperQuarantineFull, eval_time: 2m, exp_alerts: [] }
      - alertname: GatekeeperQuarantineFull
        eval_time: 4m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, rule: failures }
            exp_annotations:
              summary: The quarantine of a is full, and lets clients pass uncounted.
      - { alertname: GatekeeperQuarantineFull, eval_time: 25m, exp_alerts: [] }

  - name: a run that does not end alerts once for all replicas
    interval: 1m
    input_series:
      - series: gatekeeper_warm_jobs_pending{job="gate", instance="a"}
        values: 12x300
      - series: gatekeeper_warm_jobs_pending{job="gate", instance="b"}
        values: 12x300
      - series: gatekeeper_warm_last_finished_run_timestamp_seconds{job="gate", instance="a"}
        values: 0x300
    alert_rule_test:
      - { alertname: GatekeeperWarmJobsPending, eval_time: 29m, exp_alerts: [] }
      - alertname: GatekeeperWarmJobsPending
        eval_time: 30m
        exp_alerts:
          - exp_labels: { severity: warning, job: gate }
            exp_annotations:
              summary: Warming jobs of gate have been pending for 30 minutes.
      - { alertname: GatekeeperWarmRunOverdue, eval_time: 3h, exp_alerts: [] }
      - alertname: GatekeeperWarmRunOverdue
        eval_time: 4h5m
        exp_alerts:
          - exp_labels: { severity: critical, job: gate }
            exp_annotations:
              summary: No warming run of gate has finished in 2 hours of trying.

  - name: an old run with nothing pending is no fault
    interval: 1m
    input_series:
      - series: gatekeeper_warm_jobs_pending{job="gate", instance="a"}
        values: 0x300
      - series: gatekeeper_warm_last_finished_run_timestamp_seconds{job="gate", instance="a"}
        values: 1x300
    alert_rule_test:
      - { alertname: GatekeeperWarmJobsPending, eval_time: 5h, exp_alerts: [] }
      - { alertname: GatekeeperWarmRunOverdue, eval_time: 5h, exp_alerts: [] }

  - name: the database goes away
    interval: 1m
    input_series:
      - series: gatekeeper_fleet_connected{instance="a"}
        values: 1 0x6 1x5
      - series: gatekeeper_warm_store_up{instance="a"}
        values: 1 0x6 1x5
    alert_rule_test:
      - { alertname: GatekeeperFleetDatabaseLost, eval_time: 2m, exp_alerts: [] }
      - alertname: GatekeeperFleetDatabaseLost
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations:
              summary: a has lost the fleet's database, and serves on a conservative share.
      - { alertname: GatekeeperWarmStoreDown, eval_time: 5m, exp_alerts: [] }
      - alertname: GatekeeperWarmStoreDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations:
              summary: a cannot read its state store.
      - { alertname: GatekeeperFleetDatabaseLost, eval_time: 8m, exp_alerts: [] }
