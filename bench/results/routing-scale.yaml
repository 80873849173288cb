format_version: 1
machine: {processor: 'AMD EPYC (family 26, model 2)', instruction_set: AVX-512, cores: 2}
commit: 887134d
command: make bench-routing-scale
tables:
    - columns: [{label: Prompt, unit: tokens}, {label: History}, {label: Median, unit: µs}, {label: 90th percentile, unit: µs}, {label: Median under the lock, unit: µs}]
      rows:
        - ["2048", held, "39", "47", "9"]
        - ["2048", new, "27", "38", "11"]
        - ["4096", held, "70", "88", "10"]
        - ["4096", new, "35", "46", "17"]
        - ["8192", held, "124", "178", "10"]
        - ["8192", new, "58", "75", "32"]
        - ["32768", held, "454", "574", "11"]
        - ["32768", new, "95", "147", "55"]
    - columns: [{label: Workers}, {label: Distinct blocks}, {label: Index, unit: MB}, {label: Peak of the process, unit: MB}]
      rows:
        - ["256", "10000128", "184", "265"]
