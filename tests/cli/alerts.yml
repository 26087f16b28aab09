# For `promtool test rules`. Each alert is quiet at first, and then fires for the faulty series alone.
rule_files:
  - ../../contrib/weft-alerts.yml
tests:
  - interval: 1m
    input_series:
      - {series: 'weft_rail_fault{instance="a",pid="1",nic="eth1",fault="lossy",peer="b"}', values: 1x10}
      - {series: 'weft_rail_fault{instance="a",pid="1",nic="eth1",fault="lossy",peer="c"}', values: 1x10}
      - {series: 'weft_rail_fault{instance="b",pid="1",nic="eth0",fault="silent",peer="c"}', values: 1 stale}
    alert_rule_test:
      - {alertname: WeftRailFaulty, eval_time: 1m}
      - alertname: WeftRailFaulty
        eval_time: 3m
        exp_alerts:
          - exp_labels: {instance: a, nic: eth1, fault: lossy, severity: warning}
            exp_annotations:
              summary: "eth1 of a is lossy on 2 rails"
              action: "The host with the most such rails has the bad port. Run `weft check` before its next job."
  - interval: 1m
    input_series:
      - {series: 'weft_device_checksum_failures_total{instance="a",pid="1"}', values: 0 0 0 2 2}
      - {series: 'weft_device_checksum_failures_total{instance="b",pid="1"}', values: 7x4}
    alert_rule_test:
      - {alertname: WeftDataCorrupted, eval_time: 2m}
      - alertname: WeftDataCorrupted
        eval_time: 4m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: "Data from a arrives damaged, and is sent again"
              action: "`weft stats` there shows the rail. Replace its cable, NIC or switch port."
  - interval: 1m
    input_series:
      - {series: 'weft_peer_silence_seconds{instance="a",peer="c"}', values: 1 30}
      - {series: 'weft_peer_silence_seconds{instance="b",peer="c"}', values: 0 29}
    alert_rule_test:
      - {alertname: WeftPeerSilent, eval_time: 0m}
      - alertname: WeftPeerSilent
        eval_time: 1m
        exp_alerts:
          - exp_labels: {peer: c, severity: critical}
            exp_annotations:
              summary: "A process on c has not answered for 30 s"
              action: "That host is down or cut off, or the process is stopped."
  - interval: 1m
    input_series:
      - {series: 'weft_process_info{instance="a",pid="1",job_id="77"}', values: 1x10}
      - {series: 'weft_process_info{instance="a",pid="1",copy="1",job_id="77"}', values: 1x10}
      - {series: 'weft_process_info{instance="a",pid="2",job_id="78"}', values: 1x10}
      - {series: 'weft_peer_stalled_seconds{instance="a",pid="1",peer="b"}', values: 0+60x10}
      - {series: 'weft_peer_stalled_seconds{instance="a",pid="2",peer="b"}', values: 2x10}
      - {series: 'weft_collnet_group_oldest_request_age_seconds{instance="a",pid="1",group="1"}', values: 10+60x10}
    alert_rule_test:
      - {alertname: WeftJobStalled, eval_time: 4m}
      - alertname: WeftJobStalled
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job_id: "77", severity: critical}
            exp_annotations:
              summary: "Job 77 has stood still for 370 s"
              action: "`weft stats --job` on its hosts names the culprit."
  - interval: 1m
    input_series:
      - {series: 'weft_process_snapshot_age_seconds{instance="a",pid="1"}', values: 0+60x3}
    alert_rule_test:
      - {alertname: WeftProcessStopped, eval_time: 1m}
      - alertname: WeftProcessStopped
        eval_time: 2m
        exp_alerts:
          - exp_labels: {instance: a, pid: "1", severity: warning}
            exp_annotations:
              summary: "Process 1 on a is stopped, frozen or stuck"
  - interval: 1m
    input_series:
      - {series: 'weft_collnet_group_aggregators{instance="a",pid="1",group="1"}', values: 2 2 1x10}
      - {series: 'weft_collnet_group_aggregators{instance="b",pid="1",group="1"}', values: 2 2 1 2x9}
    alert_rule_test:
      - {alertname: WeftAggregatorsLost, eval_time: 6m}
      - alertname: WeftAggregatorsLost
        eval_time: 8m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: "Jobs on a reduce on fewer aggregators than before"
  - interval: 1m
    input_series:
      - {series: 'weft_process_info{instance="a",pid="1",job_id="77",version="1"}', values: 1 1}
      - {series: 'weft_process_info{instance="b",pid="1",job_id="77",version="2"}', values: _ 1}
      - {series: 'weft_process_info{instance="b",pid="2",job_id="78",version="2"}', values: 1 1}
    alert_rule_test:
      - {alertname: WeftVersionsDiffer, eval_time: 0m}
      - alertname: WeftVersionsDiffer
        eval_time: 1m
        exp_alerts:
          - exp_labels: {job_id: "77", severity: warning}
            exp_annotations:
              summary: "Job 77 runs 2 versions of Weft"
  - interval: 1m
    input_series:
      - {series: 'weft_unreadable_processes{instance="a",uses_weft="yes"}', values: 4x12}
      - {series: 'weft_unreadable_processes{instance="b",uses_weft="unknown"}', values: 9x12}
      - {series: 'weft_sees_all_processes{instance="b"}', values: 1x12}
    alert_rule_test:
      - {alertname: WeftCountersUnreadable, eval_time: 5m}
      - alertname: WeftCountersUnreadable
        eval_time: 11m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: "`weft stats` cannot see every job on a"
              action: "It needs the host's PID namespace, CAP_SYS_PTRACE, CAP_DAC_READ_SEARCH, and the jobs' version of Weft."
