format_version: 1
machine: {processor: AMD EPYC (Zen 3), instruction_set: AVX2, cores: 2}
commit: a753821
command: make bench-agreement
model: HuggingFaceTB/SmolLM2-135M-Instruct
tables:
    - columns: [{label: Key}, {label: '`baton bench`'}, {label: '`vllm bench serve`'}, {label: Difference, unit: '%'}]
      rows:
        - ['`completed`', "120", "120", "+0.0"]
        - ['`total_input_tokens`', "11520", "11520", "+0.0"]
        - ['`total_output_tokens`', "7680", "7680", "+0.0"]
        - ['`request_throughput`', "0.7311", "0.7321", "-0.1"]
        - ['`output_throughput`', "46.79", "46.85", "-0.1"]
        - ['`median_ttft_ms`', "305.5", "311", "-1.8"]
        - ['`median_tpot_ms`', "16.34", "16.31", "+0.2"]
        - ['`median_itl_ms`', "16.33", "16.41", "-0.5"]
        - ['`mean_itl_ms`', "16.45", "16.48", "-0.2"]
        - ['`p90_itl_ms`', "20.09", "20.05", "+0.2"]
        - ['`p99_itl_ms`', "24.94", "24.16", "+3.2"]
        - ['`median_e2el_ms`', "1356", "1357", "-0.1"]
        - ['`mean_e2el_ms`', "1368", "1366", "+0.1"]
