# Scrapes one gate on this machine: prometheus --config.file=prometheus.yml
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  # List each replica. Behind a load balancer, scrapes would mix their counters.
  - job_name: gatekeeper
    static_configs:
      - targets: ["127.0.0.1:8081"]
