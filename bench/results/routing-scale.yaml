format_version: 1
machine: {processor: 'AMD EPYC (family 26, model 2)', instruction_set: AVX-512, cores: 2}
commit: 8a7d06a-dirty
command: make bench-routing-scale
tables:
    - columns: [{label: Prompt, unit: tokens}, {label: History}, {label: Median, unit: µs}, {label: 90th percentile, unit: µs}, {label: Median under the lock, unit: µs}]
      rows:
        - ["2048", held, "59", "82", "28"]
        - ["2048", new, "64", "93", "48"]
        - ["4096", held, "117", "200", "53"]
        - ["4096", new, "84", "130", "66"]
        - ["8192", held, "188", "272", "59"]
        - ["8192", new, "90", "161", "70"]
        - ["32768", held, "587", "6304", "77"]
        - ["32768", new, "147", "230", "108"]
    - columns: [{label: Workers}, {label: Distinct blocks}, {label: Index, unit: MB}, {label: Peak of the process, unit: MB}]
      rows:
        - ["256", "10000128", "184", "257"]
