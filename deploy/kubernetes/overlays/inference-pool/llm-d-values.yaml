# Values for llm-d's chart llm-d-router-gateway, as the release baton in the namespace baton.
# Both model names below must be the MODEL of baton-settings.
httpRoute: {create: true, inferenceGatewayName: inference-gateway}
router:
  inferencePool: {create: false}
  modelServers:
    matchLabels: {app.kubernetes.io/name: baton, baton/role: undivided}
    targetPorts: [{number: 8000}]
  # The picker gets a prompt's tokens from vLLM's render routes, which Baton does not have.
  tokenizer:
    enabled: true
    modelName: HuggingFaceTB/SmolLM2-135M-Instruct
    env:
      - name: HF_TOKEN
        valueFrom:
          secretKeyRef: {name: baton-hub, key: token, optional: true}
  epp:
    pluginsConfigFile: baton.yaml
    pluginsCustomConfig:
      baton.yaml: |
        apiVersion: llm-d.ai/v1alpha1
        kind: EndpointPickerConfig
        plugins:
          - {type: token-producer, parameters: {modelName: HuggingFaceTB/SmolLM2-135M-Instruct}}
          - {type: endpoint-notification-source}
          - type: precise-prefix-cache-producer
            name: blocks
            parameters:
              tokenProcessorConfig: {blockSizeTokens: 16}
              kvEventsConfig:
                discoverPods: true
                podDiscoveryConfig: {socketPort: 5557, replaySocketPort: 5558}
          - {type: prefix-cache-scorer, parameters: {prefixMatchInfoProducerName: blocks}}
          - {type: queue-scorer}
          - {type: kv-cache-utilization-scorer}
        dataLayer:
          sources:
            - {pluginRef: endpoint-notification-source, extractors: [{pluginRef: blocks}]}
        schedulingProfiles:
          - name: default
            plugins:
              - {pluginRef: prefix-cache-scorer, weight: 3}
              - {pluginRef: queue-scorer, weight: 2}
              - {pluginRef: kv-cache-utilization-scorer, weight: 1}
