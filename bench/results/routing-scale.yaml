format_version: 1
machine: {processor: 'AMD EPYC (family 26, model 2)', instruction_set: AVX-512, cores: 2}
commit: a83669b
command: make bench-routing-scale
tables:
    - columns: [{label: Prompt, unit: tokens}, {label: History}, {label: Median, unit: µs}, {label: 90th percentile, unit: µs}, {label: Median under the lock, unit: µs}]
      rows:
        - ["2048", held, "64", "94", "34"]
        - ["2048", new, "72", "115", "53"]
        - ["4096", held, "123", "211", "61"]
        - ["4096", new, "97", "146", "79"]
        - ["8192", held, "198", "1302", "78"]
        - ["8192", new, "119", "219", "99"]
        - ["32768", held, "668", "6928", "112"]
        - ["32768", new, "235", "1830", "196"]
    - columns: [{label: Workers}, {label: Distinct blocks}, {label: Index, unit: MB}, {label: Peak of the process, unit: MB}]
      rows:
        - ["256", "10000128", "184", "484"]
