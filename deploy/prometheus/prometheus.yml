global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: freshet
    # Each name resolves to all of a service's replicas, in Compose and in Kubernetes alike.
    dns_sd_configs:
      - names: [scheduler, crawler, discovery, probe, repair, bridge, console]
        type: A
        port: 9470
    relabel_configs:
      - { source_labels: [__meta_dns_name], target_label: service }
