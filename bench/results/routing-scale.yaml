format_version: 1
machine: {processor: 'AMD EPYC (family 26, model 2)', instruction_set: AVX-512, cores: 2}
commit: b3d02d3
command: make bench-routing-scale
tables:
    - columns: [{label: Prompt, unit: tokens}, {label: History}, {label: Median, unit: µs}, {label: 90th percentile, unit: µs}, {label: Median under the lock, unit: µs}]
      rows:
        - ["2048", held, "41", "52", "9"]
        - ["2048", new, "27", "48", "11"]
        - ["4096", held, "74", "118", "10"]
        - ["4096", new, "36", "70", "18"]
        - ["8192", held, "137", "254", "11"]
        - ["8192", new, "48", "87", "28"]
        - ["32768", held, "562", "4404", "13"]
        - ["32768", new, "98", "172", "60"]
    - columns: [{label: Workers}, {label: Distinct blocks}, {label: Index, unit: MB}, {label: Peak of the process, unit: MB}]
      rows:
        - ["256", "10000128", "184", "291"]
