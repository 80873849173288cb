format_version: 1
machine: {processor: AMD EPYC (Zen 3), instruction_set: AVX2, cores: 2}
commit: 521a142
command: make bench-smoothness
model: HuggingFaceTB/SmolLM2-135M-Instruct
tables:
    - columns: [{label: System}, {label: ITL p99, unit: ms}, {label: 1P1D's p99 against it, unit: ratio}, {label: Median ITL, unit: ms}, {label: Longest ITL, unit: ms}, {label: Gaps over 100 ms, unit: '%'}, {label: Median TTFT of a long prompt, unit: ms}, {label: Output, unit: tokens/s}]
      rows:
        - [1P1D, "34", "1.00", "22", "112", "0.0", "3292", "135"]
        - ['2U:512', "453", "0.08", "17", "579", "1.3", "3149", "129"]
        - ['2U:32', "125", "0.27", "17", "222", "5.2", "3578", "125"]
        - ['2U:8', "49", "0.70", "20", "79", "0.0", "5478", "109"]
        - ['1U:16', "43", "0.80", "15", "72", "0.0", "2608", "140"]
        - [llama.cpp's server, "2948", "0.01", "24", "3429", "2.4", "2938", "32"]
