format_version: 1
machine: {processor: 'AMD EPYC (family 26, model 2)', instruction_set: AVX-512, cores: 2}
commit: 83e914a
command: make bench-routing-scale
tables:
    - columns: [{label: Prompt, unit: tokens}, {label: History}, {label: Median, unit: µs}, {label: 90th percentile, unit: µs}, {label: Median under the lock, unit: µs}]
      rows:
        - ["2048", held, "61", "73", "18"]
        - ["2048", new, "44", "57", "21"]
        - ["4096", held, "102", "122", "19"]
        - ["4096", new, "51", "64", "27"]
        - ["8192", held, "137", "161", "10"]
        - ["8192", new, "51", "73", "30"]
        - ["32768", held, "521", "649", "14"]
        - ["32768", new, "103", "156", "60"]
    - columns: [{label: Workers}, {label: Distinct blocks}, {label: Index, unit: MB}, {label: Peak of the process, unit: MB}]
      rows:
        - ["256", "10000128", "183", "263"]
