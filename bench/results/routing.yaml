format_version: 1
machine: {processor: 'AMD EPYC (family 26, model 2)', instruction_set: AVX-512, cores: 2}
commit: 8a7d06a
command: make bench-routing
model: baton-tiny
tables:
    - columns: [{label: Workload}, {label: Routing}, {label: Fetching}, {label: Computed, unit: tokens}, {label: Fetched, unit: tokens}, {label: Against the first row, unit: ratio}, {label: Least possible, unit: tokens}, {label: Least on a worker, unit: tokens}, {label: Most on a worker, unit: tokens}, {label: Fewest on a worker, unit: requests}, {label: Most on a worker, unit: requests}]
      rows:
        - ['even, large pools', '`round-robin`', "off", "134208", "0", "1.00", "49152", "31744", "35840", "64", "64"]
        - ['even, large pools', '`random`', "off", "136784", "0", "1.02", "49152", "29376", "38656", "53", "72"]
        - ['even, large pools', '`prefix`', "off", "51200", "0", "0.38", "49152", "11008", "14016", "59", "72"]
        - ['even, large pools', '`round-robin`', "on", "60416", "70656", "0.45", "49152", "14848", "15360", "64", "64"]
        - ['even, large pools', '`prefix`', "on", "51872", "13312", "0.39", "49152", "11840", "14208", "57", "77"]
        - ['even, small pools', '`round-robin`', "off", "194944", "0", "1.00", "49152", "46000", "51984", "64", "64"]
        - ['even, small pools', '`random`', "off", "199200", "0", "1.02", "49152", "41760", "53952", "57", "71"]
        - ['even, small pools', '`prefix`', "off", "50992", "0", "0.26", "49152", "10304", "14144", "46", "77"]
        - ['even, small pools', '`round-robin`', "on", "64864", "137504", "0.33", "49152", "13312", "19456", "64", "64"]
        - ['even, small pools', '`prefix`', "on", "49440", "34736", "0.25", "49152", "11392", "13664", "58", "67"]
        - ['Zipf, small pools', '`round-robin`', "off", "140000", "0", "1.00", "49152", "32848", "37216", "64", "64"]
        - ['Zipf, small pools', '`random`', "off", "138832", "0", "0.99", "49152", "31552", "40976", "58", "72"]
        - ['Zipf, small pools', '`prefix`', "off", "51680", "0", "0.37", "49152", "10544", "16128", "36", "86"]
        - ['Zipf, small pools', '`round-robin`', "on", "58048", "75712", "0.41", "49152", "13696", "15360", "64", "64"]
        - ['Zipf, small pools', '`prefix`', "on", "51312", "22336", "0.37", "49152", "11008", "13984", "42", "92"]
