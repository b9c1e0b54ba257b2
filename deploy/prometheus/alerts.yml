# Each alert has a section in docs/runbook.md. The thresholds let an ordinary
# redeploy pass in silence: a queue, some refusals and one epoch are the gate at
# work. After a change, run: promtool test rules alerts_test.yml
#
# Only a gate with several upstreams has the label "upstream".
groups:
  - name: gatekeeper
    rules:
      - alert: GatekeeperUpstreamDown
        expr: gatekeeper_upstream_state{state="down"} == 1
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }}{{ with $labels.upstream }} ({{ . }}){{ end }} has not reached its upstream for 2 minutes."

      - alert: GatekeeperRequestsFailing
        # The findings are those that the dashboard and gatekeeper status show.
        expr: sum without (finding, level) (gatekeeper_finding{finding=~"requests_failing|upstream_frozen"}) > 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "Nearly every request through {{ $labels.instance }}{{ with $labels.upstream }} ({{ . }}){{ end }} has failed or gone unanswered for 2 minutes."

      - alert: GatekeeperTablesFailing
        expr: sum without (finding, level) (gatekeeper_finding{finding=~"tables_failing|tables_unanswered|queue_stuck"}) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Requests for some tables on {{ $labels.instance }}{{ with $labels.upstream }} ({{ . }}){{ end }} have failed or hung for 5 minutes. gatekeeper status names them."

      - alert: GatekeeperUntrustedProxy
        expr: sum without (finding, level) (gatekeeper_finding{finding="untrusted_proxy"}) > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }}{{ with $labels.upstream }} ({{ . }}){{ end }} counts everybody behind a proxy as one client."

      - alert: GatekeeperTurningAway
        # Every shard has this finding, since it concerns clients that reach none.
        expr: max without (finding, level, upstream) (gatekeeper_finding{finding="turned_away"}) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} has refused connections, or requests for no known shard, for 10 minutes."

      - alert: GatekeeperSaturated
        # With MAX_WAIT=0s nobody waits, so refusals count too.
        expr: |
          gatekeeper_waiters > 0
            or sum without (reason) (rate(gatekeeper_refused_total{reason=~"full|timeout"}[2m])) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Requests of class {{ $labels.class }} have queued or been refused on {{ $labels.instance }}{{ with $labels.upstream }} ({{ . }}){{ end }} for 10 minutes."

      - alert: GatekeeperPermitHeldTooLong
        # An existing permit may carry a stream for hours.
        expr: gatekeeper_oldest_permit_age_seconds{class=~"initial|subset"} > 60
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Permits of class {{ $labels.class }} are held for over a minute on {{ $labels.instance }}{{ with $labels.upstream }} ({{ . }}){{ end }}."

      - alert: GatekeeperRepeatedEpochs
        expr: sum without (cause) (increase(gatekeeper_epochs_total{cause!="operator"}[30m])) > 5
        labels:
          severity: warning
        annotations:
          summary: "The upstream of {{ $labels.instance }}{{ with $labels.upstream }} ({{ . }}){{ end }} keeps restarting or losing its shapes."

      - alert: GatekeeperPaused
        expr: gatekeeper_paused == 1 unless gatekeeper_dry_run == 1
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }}{{ with $labels.upstream }} ({{ . }}){{ end }} has been paused for 5 minutes, and serves no new request."

      - alert: GatekeeperQuarantineFull
        expr: increase(gatekeeper_quarantine_untracked_total[15m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "The quarantine of {{ $labels.instance }}{{ with $labels.upstream }} ({{ . }}){{ end }} is full, and lets clients pass uncounted."

  - name: gatekeeper-state
    # The warm gauges come from the store, so all replicas report the same values.
    rules:
      - alert: GatekeeperWarmJobsPending
        expr: max by (job, upstream) (gatekeeper_warm_jobs_pending) > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "Warming jobs of {{ $labels.job }}{{ with $labels.upstream }} ({{ . }}){{ end }} have been pending for 30 minutes."

      - alert: GatekeeperWarmRunOverdue
        # Runs happen only at redeploys, so an old last run is no fault unless work is open.
        expr: |
          time() - max by (job, upstream) (gatekeeper_warm_last_finished_run_timestamp_seconds) > 2 * 3600
            and max by (job, upstream) (gatekeeper_warm_jobs_pending) > 0
        for: 2h
        labels:
          severity: critical
        annotations:
          summary: "No warming run of {{ $labels.job }}{{ with $labels.upstream }} ({{ . }}){{ end }} has finished in 2 hours of trying."

      - alert: GatekeeperWarmStoreDown
        expr: gatekeeper_warm_store_up == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }}{{ with $labels.upstream }} ({{ . }}){{ end }} cannot read its state store."

      - alert: GatekeeperFleetDatabaseLost
        expr: gatekeeper_fleet_connected == 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }}{{ with $labels.upstream }} ({{ . }}){{ end }} has lost the fleet's database, and serves on a conservative share."
