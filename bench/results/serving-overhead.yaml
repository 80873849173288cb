format_version: 1
machine: {processor: AMD EPYC (Zen 3), instruction_set: AVX2, cores: 2}
commit: c63d46a
command: make bench-serving
model: HuggingFaceTB/SmolLM2-135M-Instruct
tables:
    - columns: [{label: Measurement}, {label: Unit}, {label: Figure}, {label: Baseline}, {label: Baseline's figure}, {label: Ratio}]
      rows:
        - ['Scheduling, sampling and serving: 1 stream, greedy', '%', "0.93", "", "", ""]
        - ['Scheduling, sampling and serving: 1 stream, top-p 0.9', '%', "1.98", "", "", ""]
        - ['Scheduling, sampling and serving: 16 streams, greedy', '%', "1.57", "", "", ""]
        - ['Scheduling, sampling and serving: 16 streams, top-p 0.9', '%', "4.71", "", "", ""]
