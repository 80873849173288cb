format_version: 1
machine: {processor: 'AMD EPYC (family 26, model 2)', instruction_set: AVX-512, cores: 2}
commit: 83e914a
command: make bench-routing
model: baton-tiny
tables:
    - columns: [{label: Workload}, {label: Routing}, {label: Fetching}, {label: Computed, unit: tokens}, {label: Fetched, unit: tokens}, {label: Against the first row, unit: ratio}, {label: Least possible, unit: tokens}, {label: Least on a worker, unit: tokens}, {label: Most on a worker, unit: tokens}, {label: Fewest on a worker, unit: requests}, {label: Most on a worker, unit: requests}]
      rows:
        - ['even, large pools', '`round-robin`', "off", "133120", "0", "1.00", "49152", "30720", "35840", "64", "64"]
        - ['even, large pools', '`random`', "off", "132288", "0", "0.99", "49152", "29568", "38080", "61", "65"]
        - ['even, large pools', '`prefix`', "off", "54368", "0", "0.41", "49152", "10576", "19008", "38", "105"]
        - ['even, large pools', '`round-robin`', "on", "59584", "78656", "0.45", "49152", "13312", "16576", "64", "64"]
        - ['even, large pools', '`prefix`', "on", "53264", "26560", "0.40", "49152", "11920", "14016", "58", "74"]
        - ['even, small pools', '`round-robin`', "off", "191104", "0", "1.00", "49152", "43328", "53888", "64", "64"]
        - ['even, small pools', '`random`', "off", "193744", "0", "1.01", "49152", "35712", "59536", "51", "75"]
        - ['even, small pools', '`prefix`', "off", "50176", "0", "0.26", "49152", "10048", "15360", "45", "80"]
        - ['even, small pools', '`round-robin`', "on", "60384", "148912", "0.32", "49152", "13312", "17408", "64", "64"]
        - ['even, small pools', '`prefix`', "on", "51328", "36320", "0.27", "49152", "12608", "13120", "53", "77"]
        - ['Zipf, small pools', '`round-robin`', "off", "134464", "0", "1.00", "49152", "26752", "36416", "64", "64"]
        - ['Zipf, small pools', '`random`', "off", "133456", "0", "0.99", "49152", "26368", "37312", "60", "68"]
        - ['Zipf, small pools', '`prefix`', "off", "51408", "0", "0.38", "49152", "10752", "14144", "45", "84"]
        - ['Zipf, small pools', '`round-robin`', "on", "54592", "72672", "0.41", "49152", "13376", "14336", "64", "64"]
        - ['Zipf, small pools', '`prefix`', "on", "50256", "32832", "0.37", "49152", "11840", "13568", "43", "74"]
