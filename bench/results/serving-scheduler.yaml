format_version: 1
machine: {processor: 'AMD EPYC (family 26, model 2)', instruction_set: AVX-512, cores: 2}
commit: f107091
command: make bench-serving ROWS="kv,scheduler,proxy"
tables:
    - columns: [{label: Measurement}, {label: Unit}, {label: Figure}, {label: Baseline}, {label: Baseline's figure}, {label: Ratio}]
      rows:
        - ['Scheduler, prompts of 10240 tokens: CPU time', ms, "75.67", a tenth of it, "13.24", "5.72"]
        - ['Scheduler, prompts of 10240 tokens: memory allocated', MB, "62.92", a tenth of it, "10.08", "6.24"]
        - ['Scheduler, 2560 requests at once: CPU time', ms, "110", a tenth of it, "13.24", "8.33"]
        - ['Scheduler, 2560 requests at once: memory allocated', MB, "96.56", a tenth of it, "10.08", "9.58"]
