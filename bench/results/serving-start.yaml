format_version: 1
machine: {processor: AMD EPYC (Zen 3), instruction_set: AVX2, cores: 2}
commit: c63d46a
command: make bench-serving
model: HuggingFaceTB/SmolLM2-135M-Instruct
tables:
    - columns: [{label: Measurement}, {label: Unit}, {label: Figure}, {label: Baseline}, {label: Baseline's figure}, {label: Ratio}]
      rows:
        - ['Start to first token, cached model: times faster', s, "0.19", vLLM's CPU build, "46.30", "241"]
