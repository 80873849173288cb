format_version: 1
machine: {processor: AMD EPYC (Zen 5), instruction_set: AVX-512, cores: 2}
commit: fa4a6b2
command: make chaos SEED="367148"
model: baton-tiny
tables:
    - columns: [{label: Seed}, {label: Duration, unit: min}, {label: Faults}, {label: Requests}, {label: Wrong}, {label: Hung}, {label: Failed}, {label: Streams resumed}, {label: Checks that failed}]
      rows:
        - ["367148", "6", "220", "11239", "0", "0", "0", "1300", ""]
    - title: Requests that were allowed to fail, by cause
      columns: [{label: Proxy killed or draining}, {label: No capable worker}, {label: Quarantined}]
      rows:
        - ["122", "12", ""]
    - title: The most that any idle process held after the faults, above what it held before
      columns: [{label: Goroutines}, {label: File descriptors}]
      rows:
        - ["0", "0"]
