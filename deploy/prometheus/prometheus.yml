# Copy the fleet's keys/metrics-token to the file named here, readable by Prometheus alone.
rule_files: [alerts.yml]
scrape_configs:
  - job_name: stoker
    scrape_interval: 1m
    authorization: { credentials_file: /etc/prometheus/stoker-token }
    static_configs:
      - targets: ["127.0.0.1:8080"]
