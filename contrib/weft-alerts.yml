# Prometheus's alert rules for `weft stats --listen`. Name this file under `rule_files`.
groups:
  - name: weft
    rules:
      - alert: WeftRailFaulty
        expr: count by (instance, nic, fault) (weft_rail_fault) > 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.nic }} of {{ $labels.instance }} is {{ $labels.fault }} on {{ $value }} rails"
          action: The host with the most such rails has the bad port. Run `weft check` before its next job.

      - alert: WeftDataCorrupted
        expr: sum by (instance) (increase(weft_device_checksum_failures_total[10m])) > 0
        labels:
          severity: warning
        annotations:
          summary: "Data from {{ $labels.instance }} arrives damaged, and is sent again"
          action: "`weft stats` there shows the rail. Replace its cable, NIC or switch port."

      - alert: WeftPeerSilent
        expr: max by (peer) (weft_peer_silence_seconds) > 10
        labels:
          severity: critical
        annotations:
          summary: "A process on {{ $labels.peer }} has not answered for {{ $value }} s"
          action: That host is down or cut off, or the process is stopped.

      - alert: WeftJobStalled
        expr: |
          max by (job_id) (
            max by (instance, pid) (
              weft_peer_stalled_seconds or weft_collnet_group_oldest_request_age_seconds
            )
            * on (instance, pid) group_left (job_id) max by (instance, pid, job_id) (weft_process_info{copy=""})
          ) > 300
        labels:
          severity: critical
        annotations:
          summary: "Job {{ $labels.job_id }} has stood still for {{ $value }} s"
          action: "`weft stats --job` on its hosts names the culprit."

      - alert: WeftProcessStopped
        expr: max by (instance, pid) (weft_process_snapshot_age_seconds) > 60
        labels:
          severity: warning
        annotations:
          summary: "Process {{ $labels.pid }} on {{ $labels.instance }} is stopped, frozen or stuck"

      - alert: WeftAggregatorsLost
        expr: count by (instance) (weft_collnet_group_aggregators < max_over_time(weft_collnet_group_aggregators[1d]))
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Jobs on {{ $labels.instance }} reduce on fewer aggregators than before"

      - alert: WeftVersionsDiffer
        expr: count by (job_id) (count by (job_id, version) (weft_process_info{job_id!=""})) > 1
        labels:
          severity: warning
        annotations:
          summary: "Job {{ $labels.job_id }} runs {{ $value }} versions of Weft"

      - alert: WeftCountersUnreadable
        expr: max by (instance) (weft_unreadable_processes{uses_weft="yes"} > 0 or weft_sees_all_processes == 0)
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "`weft stats` cannot see every job on {{ $labels.instance }}"
          action: It needs the host's PID namespace, CAP_SYS_PTRACE, CAP_DAC_READ_SEARCH, and the jobs' version of Weft.
