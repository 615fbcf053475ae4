groups:
  - name: stoker
    rules:
      - alert: StokerCoordinatorDown
        expr: up{job="stoker"} == 0 or stoker_healthy == 0
        for: 5m
        labels: { severity: critical }
        annotations: { summary: "The coordinator or its broker is down. Devices go on controlling alone." }
      - alert: StokerDeviceSilent
        expr: stoker_device_alarm{alarm="silent"}
        for: 15m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.device }} in {{ $labels.group }} has been silent for over an hour." }
      - alert: StokerDisinfectionOverdue
        expr: stoker_device_alarm{alarm="disinfection_overdue"}
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.device }} in {{ $labels.group }} has had no confirmed disinfection for 8 days." }
      - alert: StokerDeviceAlarm
        expr: stoker_device_alarm{alarm!~"silent|disinfection_overdue"}
        for: 1h
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.device }} in {{ $labels.group }}: {{ $labels.alarm }}" }
      - alert: StokerRolledBack
        expr: increase(stoker_rollbacks_total[1d]) > 0
        labels: { severity: warning }
        annotations: { summary: "A candidate was rolled back; `stoker-coordinator audit` says why." }
