format_version: 1
machine: {processor: AMD EPYC (Zen 3), instruction_set: AVX2, cores: 2}
commit: c63d46a
command: make bench-serving
tables:
    - columns: [{label: Measurement}, {label: Unit}, {label: Figure}, {label: Baseline}, {label: Baseline's figure}, {label: Ratio}]
      rows:
        - ['Proxy, prompts of 40 KB: CPU time a request', µs, "2566", a tenth of it, "607", "4.23"]
        - ['Proxy, prompts of 40 KB: memory above idle', MB, "77.56", a tenth of it, "50.02", "1.55"]
        - ['Proxy, 80 workers: CPU time a request', µs, "708", a tenth of it, "607", "1.17"]
        - ['Proxy, 80 workers: memory above idle', MB, "51.68", a tenth of it, "50.02", "1.03"]
