format_version: 1
machine: {processor: 'AMD EPYC (family 26, model 2)', instruction_set: AVX-512, cores: 2}
commit: 972888c
command: make chaos
model: baton-tiny
tables:
    - columns: [{label: Seed}, {label: Duration, unit: min}, {label: Faults}, {label: Requests}, {label: Wrong}, {label: Hung}, {label: Failed}, {label: Streams resumed}, {label: Checks that failed}]
      rows:
        - ["959050", "6", "220", "17462", "0", "0", "0", "1389", "0"]
    - title: Requests that were allowed to fail, by cause
      columns: [{label: Proxy killed or draining}, {label: No capable worker}, {label: Quarantined}]
      rows:
        - ["101", "2", "0"]
    - title: Reused KV, and faults of the disks
      columns: [{label: From host memory, unit: tokens}, {label: From disk, unit: tokens}, {label: From peers, unit: tokens}, {label: Files damaged}, {label: Damaged blocks found}, {label: Times a disk was full}]
      rows:
        - ["315104", "185696", "53968", "1345", "10151", "58"]
    - title: The most that any idle process held after the faults, above what it held before
      columns: [{label: Goroutines}, {label: File descriptors}]
      rows:
        - ["0", "0"]
