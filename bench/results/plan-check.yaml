format_version: 1
machine: {processor: AMD EPYC (Zen 3), instruction_set: AVX2, cores: 2}
commit: a753821
command: make plan-check
model: HuggingFaceTB/SmolLM2-135M-Instruct
tables:
    - title: Measured on the cluster (latencies are medians)
      columns: [{label: Workload}, {label: Layout}, {label: Requests}, {label: Good requests, unit: '%'}, {label: TTFT, unit: ms}, {label: TPOT, unit: ms}, {label: ITL, unit: ms}, {label: End to end, unit: ms}, {label: Goodput, unit: requests/s}]
      rows:
        - [chat, 1P1D, "48", "92", "358", "13.6", "13.7", "696", "1.31"]
        - [chat, 2U, "64", "98", "272", "14.2", "14.4", "683", "1.93"]
        - [long prompts, 1P1D, "20", "95", "836", "14.8", "14.8", "1071", "0.554"]
        - [long prompts, '2U:64', "26", "96", "924", "15.1", "15.2", "1382", "0.735"]
        - [long answers, 1P1D, "40", "90", "96.1", "21.8", "21.5", "1872", "1.13"]
        - [long answers, 2U, "62", "100", "90.5", "22.2", "20.7", "1995", "1.88"]
        - [bursts, 1P1D, "64", "86", "277", "18.4", "17.8", "752", "1.67"]
        - [small chunks, '2U:16', "44", "91", "502", "19.1", "18.1", "1155", "1.23"]
        - [one shared prefix, 1P1D, "58", "88", "191", "18.5", "18.2", "616", "1.55"]
        - [four prefixes, '2U:512', "52", "88", "158", "20", "18.2", "617", "1.39"]
        - [three turns, 1P1D, "51", "82", "303", "17", "17.1", "717", "1.36"]
        - [very long prompts, '2U:128', "11", "100", "2072", "15.6", "15.6", "2372", "0.325"]
    - title: The planner's error
      columns: [{label: Workload}, {label: Layout}, {label: TTFT, unit: '%'}, {label: TPOT, unit: '%'}, {label: ITL, unit: '%'}, {label: End to end, unit: '%'}, {label: Goodput, unit: '%'}]
      rows:
        - [chat, 1P1D, "-2", "+23", "+25", "+4", "+0"]
        - [chat, 2U, "+12", "+38", "+19", "+17", "-10"]
        - [long prompts, 1P1D, "+4", "+1", "-2", "+8", "-5"]
        - [long prompts, '2U:64', "+7", "+13", "+15", "+9", "+1"]
        - [long answers, 1P1D, "-12", "+6", "-2", "+8", "+5"]
        - [long answers, 2U, "-1", "+4", "+15", "+10", "-0"]
        - [bursts, 1P1D, "-25", "+5", "+16", "-5", "+2"]
        - [small chunks, '2U:16', "-4", "-5", "-5", "+1", "+5"]
        - [one shared prefix, 1P1D, "-25", "+3", "+1", "+0", "+4"]
        - [four prefixes, '2U:512', "-16", "-12", "-4", "-12", "-2"]
        - [three turns, 1P1D, "-25", "-3", "-0", "-15", "+17"]
        - [very long prompts, '2U:128', "-19", "-2", "-3", "-15", "-0"]
    - title: Over all workloads
      columns: [{label: Figures}, {label: Figures within 15%}, {label: Median error, unit: '%'}, {label: Largest error, unit: '%'}, {label: Drift in the host's speed, unit: '%'}]
      rows:
        - ["60", "47", "5", "38", "14"]
