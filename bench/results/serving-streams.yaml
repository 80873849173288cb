format_version: 1
machine: {processor: AMD EPYC (Zen 3), instruction_set: AVX2, cores: 2}
commit: c63d46a
command: make bench-serving
tables:
    - columns: [{label: Measurement}, {label: Unit}, {label: Figure}, {label: Baseline}, {label: Baseline's figure}, {label: Ratio}]
      rows:
        - ['Proxy, 10000 open streams, none dropped: peak memory', MB, "861", "", "", ""]
        - ['Proxy, 10000 open streams, none dropped: memory above idle', MB, "815", a tenth of it, "88.59", "9.20"]
        - ['Proxy, 10000 open streams, none dropped: CPU time', ms, "7240", a tenth of it, "571", "12.69"]
