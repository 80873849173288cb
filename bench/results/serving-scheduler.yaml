format_version: 1
machine: {processor: AMD EPYC (Zen 3), instruction_set: AVX2, cores: 2}
commit: c63d46a
command: make bench-serving
tables:
    - columns: [{label: Measurement}, {label: Unit}, {label: Figure}, {label: Baseline}, {label: Baseline's figure}, {label: Ratio}]
      rows:
        - ['Scheduler, prompts of 10240 tokens: CPU time', ms, "110", a tenth of it, "10.69", "10.26"]
        - ['Scheduler, prompts of 10240 tokens: memory allocated', MB, "56.83", a tenth of it, "8.96", "6.34"]
        - ['Scheduler, 2560 requests at once: CPU time', ms, "166", a tenth of it, "10.69", "15.56"]
        - ['Scheduler, 2560 requests at once: memory allocated', MB, "80.39", a tenth of it, "8.96", "8.97"]
