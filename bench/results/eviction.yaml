format_version: 1
machine: {processor: 'AMD EPYC (family 26, model 2)', instruction_set: AVX-512, cores: 2}
commit: 83e914a
command: make bench-eviction TRACE="conversation_trace.jsonl"
tables:
    - title: Generated conversations
      columns: [{label: Workload}, {label: Baton, unit: '% hits'}, {label: LRU, unit: '% hits'}, {label: Unbounded, unit: '% hits'}]
      rows:
        - ['In turn, 1.3 times the cache', "70.0", "0.0", "95.0"]
        - ['In turn, 3 times the cache', "30.5", "0.0", "95.0"]
        - ['In turn, 3 times the cache, 4 turns only', "23.4", "0.0", "75.0"]
        - ['In turn, growing from 1.3 to 3 times the cache', "42.6", "0.0", "93.1"]
        - ['In turn, 3 times the cache, after a shared prompt', "64.8", "50.0", "97.5"]
        - ['In turn, 3 times the cache, all replaced every 5 turns', "24.2", "0.0", "80.0"]
        - ['In turn, 3 times the cache, and then others that fit', "62.7", "49.4", "96.9"]
        - ['At random, 3 times the cache', "33.1", "34.1", "95.0"]
        - ['By Zipf''s law, 30 times the cache', "51.3", "49.8", "79.5"]
    - title: Mooncake's conversation trace
      columns: [{label: Cache, unit: million tokens}, {label: Baton, unit: '% hits'}, {label: LRU, unit: '% hits'}, {label: Unbounded, unit: '% hits'}]
      rows:
        - ["0.5", "6.0", "4.7", "38.2"]
        - ["1", "8.5", "5.7", "38.2"]
        - ["2", "12.8", "9.1", "38.2"]
        - ["4", "18.9", "18.9", "38.2"]
        - ["8", "27.7", "27.7", "38.2"]
        - ["16", "34.9", "34.9", "38.2"]
        - ["32", "37.5", "37.5", "38.2"]
