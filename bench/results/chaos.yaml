format_version: 1
machine: {processor: 'AMD EPYC (family 26, model 2)', instruction_set: AVX-512, cores: 2}
commit: e088c0f
command: make chaos
model: baton-tiny
tables:
    - columns: [{label: Seed}, {label: Duration, unit: min}, {label: Faults}, {label: Requests}, {label: Wrong}, {label: Hung}, {label: Failed}, {label: Streams resumed}, {label: Checks that failed}]
      rows:
        - ["593388", "6", "220", "26050", "0", "0", "0", "1268", "0"]
    - title: Requests that were allowed to fail, by cause
      columns: [{label: Proxy killed or draining}, {label: No capable worker}, {label: Quarantined}]
      rows:
        - ["102", "2", "0"]
    - title: Reused KV, and faults of the disks
      columns: [{label: From host memory, unit: tokens}, {label: From disk, unit: tokens}, {label: From peers, unit: tokens}, {label: Files damaged}, {label: Damaged blocks found}, {label: Times a disk was full}]
      rows:
        - ["360544", "238416", "80864", "1376", "7452", "50"]
    - title: The most that any idle process held after the faults, above what it held before
      columns: [{label: Goroutines}, {label: File descriptors}]
      rows:
        - ["0", "0"]
