format_version: 1
machine: {processor: AMD EPYC (Zen 3), instruction_set: AVX2, cores: 2}
commit: c63d46a
command: make bench-serving
model: HuggingFaceTB/SmolLM2-135M-Instruct
tables:
    - columns: [{label: Measurement}, {label: Unit}, {label: Figure}, {label: Baseline}, {label: Baseline's figure}, {label: Ratio}]
      rows:
        - ['First token through 1P1D, 1,024 tokens', ms, "2969", one colocated worker, "2921", "1.02"]
        - [Gap between first and second token, ms, "14.01", the usual gap, "13.87", "1.01"]
