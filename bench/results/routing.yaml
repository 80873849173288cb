format_version: 1
machine: {processor: AMD EPYC (Zen 3), instruction_set: AVX2, cores: 2}
commit: 9a5cbb6
command: make bench-routing
model: baton-tiny
tables:
    - columns: [{label: Workload}, {label: Routing}, {label: Computed, unit: tokens}, {label: Against round-robin, unit: ratio}, {label: Least possible, unit: tokens}, {label: Least on a worker, unit: tokens}, {label: Most on a worker, unit: tokens}, {label: Fewest on a worker, unit: requests}, {label: Most on a worker, unit: requests}]
      rows:
        - ['even, large pools', '`round-robin`', "136816", "1.00", "49152", "32768", "36288", "64", "64"]
        - ['even, large pools', '`random`', "129024", "0.94", "49152", "31040", "33664", "55", "70"]
        - ['even, large pools', '`prefix`', "52176", "0.38", "49152", "12096", "14096", "59", "70"]
        - ['even, small pools', '`round-robin`', "204544", "1.00", "49152", "46336", "58432", "64", "64"]
        - ['even, small pools', '`random`', "195216", "0.95", "49152", "37504", "53632", "58", "69"]
        - ['even, small pools', '`prefix`', "53312", "0.26", "49152", "12688", "14000", "56", "73"]
        - ['Zipf, small pools', '`round-robin`', "140432", "1.00", "49152", "31744", "42160", "64", "64"]
        - ['Zipf, small pools', '`random`', "148576", "1.06", "49152", "29376", "44464", "56", "75"]
        - ['Zipf, small pools', '`prefix`', "50896", "0.36", "49152", "11712", "14432", "44", "87"]
