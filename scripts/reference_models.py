"""The small random checkpoints that scripts/reference.py writes."""

from dataclasses import dataclass, field
from typing import Any

import reference_quantizers as quantizers
import torch
from reference_quantizers import Quantizer

# Sizes are odd on purpose, so that they end in the middle of a kernel's tile.
VOCAB = 101
POSITIONS = 160
LLAMA: dict[str, Any] = {
    "model_type": "llama",
    "architectures": ["LlamaForCausalLM"],
    "vocab_size": VOCAB,
    "max_position_embeddings": POSITIONS,
    "num_hidden_layers": 2,
}
OPT: dict[str, Any] = LLAMA | {"model_type": "opt", "architectures": ["OPTForCausalLM"]}
SMALL: dict[str, Any] = LLAMA | {
    "hidden_size": 24,
    "intermediate_size": 35,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
}
MISTRAL = SMALL | {"model_type": "mistral", "architectures": ["MistralForCausalLM"]}
QWEN2 = SMALL | {"model_type": "qwen2", "architectures": ["Qwen2ForCausalLM"]}
QWEN3 = SMALL | {"model_type": "qwen3", "architectures": ["Qwen3ForCausalLM"]}
GPT2: dict[str, Any] = {
    "model_type": "gpt2",
    "architectures": ["GPT2LMHeadModel"],
    "vocab_size": VOCAB,
    "n_positions": POSITIONS,
    "n_layer": 2,
    "bos_token_id": 1,
    "eos_token_id": 2,
}


def family(model_type: str, architecture: str, **keys: Any) -> dict[str, Any]:
    return SMALL | {"model_type": model_type, "architectures": [architecture]} | keys


def wrapped(model_type: str, name: str, text: dict[str, Any], vision: Any) -> dict[str, Any]:
    return {
        "model_type": model_type,
        "architectures": [name + "ForConditionalGeneration"],
        "text_config": {key: value for key, value in text.items() if key != "architectures"},
        "vision_config": vision,
    }


@dataclass(frozen=True)
class Tiny:
    """A checkpoint to generate. Its config is saved as spelled here."""

    name: str
    dtype: torch.dtype
    base: dict[str, Any]
    keys: dict[str, Any] = field(default_factory=dict)
    strip_prefix: str = ""
    pickled: bool = False
    # Saves a layer's experts in two tensors, also where transformers would save each apart.
    stacked: bool = False
    # Matches the stacks of experts to save transposed.
    transpose: str = "^$"
    # Quantizes the weights whose names match the pattern.
    quantize: dict[str, Quantizer] = field(default_factory=dict)
    # Scalars to save beside the weights.
    extra: dict[str, float] = field(default_factory=dict)
    # The content of hf_quant_config.json.
    modelopt: dict[str, Any] | None = None


DENSE = [
    Tiny(
        "llama-tied",
        torch.bfloat16,
        LLAMA,
        {
            "hidden_size": 72,
            "intermediate_size": 107,
            "num_attention_heads": 3,
            "num_key_value_heads": 1,
            "num_hidden_layers": 3,
            "tie_word_embeddings": True,
            "rms_norm_eps": 1e-5,
            "rope_theta": 100000,
            "rope_scaling": None,
            "torch_dtype": "bfloat16",
        },
    ),
    Tiny(
        "llama-untied",
        torch.float16,
        LLAMA,
        {
            "hidden_size": 44,
            "intermediate_size": 70,
            "num_attention_heads": 4,
            "num_key_value_heads": 2,
            "head_dim": 34,
            "attention_bias": True,
            "mlp_bias": True,
            "rope_parameters": {
                "rope_type": "llama3",
                "rope_theta": 500.0,
                "factor": 8.0,
                "low_freq_factor": 1.0,
                "high_freq_factor": 4.0,
                "original_max_position_embeddings": 64,
            },
            "dtype": "float16",
        },
    ),
    Tiny(
        "llama-linear-rope",
        torch.float32,
        LLAMA,
        {
            "hidden_size": 20,
            "intermediate_size": 33,
            "num_attention_heads": 2,
            "rope_scaling": {"type": "linear", "factor": 4.0},
        },
    ),
    Tiny("mistral", torch.bfloat16, MISTRAL, {"head_dim": 10, "sliding_window": 11}),
    Tiny(
        "qwen2",
        torch.bfloat16,
        QWEN2,
        {
            "hidden_size": 42,
            "num_attention_heads": 7,
            "num_key_value_heads": 1,
            "tie_word_embeddings": True,
            "rope_theta": 1000000.0,
            "use_sliding_window": False,
            "sliding_window": 8,
            "max_window_layers": 1,
        },
    ),
    Tiny(
        "qwen2-yarn",
        torch.float16,
        QWEN2,
        {
            "num_attention_heads": 2,
            "rope_theta": 100.0,
            "rope_scaling": {"type": "yarn", "factor": 4.0, "original_max_position_embeddings": 40},
        },
    ),
    Tiny(
        "qwen3",
        torch.bfloat16,
        QWEN3,
        {
            "head_dim": 38,
            "tie_word_embeddings": True,
            "layer_types": ["full_attention"] * 2,
            "rope_parameters": {"rope_type": "default", "rope_theta": 1000000.0},
        },
    ),
    Tiny(
        "qwen3-yarn",
        torch.float16,
        QWEN3,
        {
            "num_attention_heads": 2,  # of Qwen3's default size, 128
            "num_key_value_heads": 1,
            "attention_bias": True,
            "rope_parameters": {
                "rope_type": "yarn",
                "rope_theta": 1000.0,
                "factor": 2.5,
                "original_max_position_embeddings": 64,
                "beta_fast": 6.0,
                "beta_slow": 2.0,
                "mscale": 2.0,
                "mscale_all_dim": 0.5,
                "truncate": False,
            },
        },
    ),
    Tiny(
        "opt-prenorm",
        torch.float16,
        OPT,
        {"hidden_size": 42, "ffn_dim": 75, "num_attention_heads": 2},
        pickled=True,
    ),
    Tiny(
        "opt-postnorm",
        torch.float16,
        OPT,
        {
            "hidden_size": 40,
            "word_embed_proj_dim": 23,
            "ffn_dim": 65,
            "num_attention_heads": 5,
            "do_layer_norm_before": False,
        },
        strip_prefix="model.",
    ),
    Tiny(
        "opt-unbiased",
        torch.bfloat16,
        OPT,
        {
            "hidden_size": 18,
            "ffn_dim": 31,
            "num_attention_heads": 1,
            "enable_bias": False,
            "_remove_final_layer_norm": True,
            "tie_word_embeddings": False,
        },
    ),
    Tiny("gpt2", torch.float32, GPT2, {"n_embd": 34, "n_head": 2}),
    Tiny(
        "gpt2-bare",
        torch.float16,
        GPT2,
        {"n_embd": 48, "n_head": 3, "n_inner": 51, "layer_norm_epsilon": 1e-3},
        strip_prefix="transformer.",
    ),
]

QWEN3_MOE = family(
    "qwen3_moe",
    "Qwen3MoeForCausalLM",
    head_dim=8,
    num_experts=5,
    num_experts_per_tok=2,
    moe_intermediate_size=13,
)
MIXTRAL = family(
    "mixtral",
    "MixtralForCausalLM",
    num_local_experts=5,
    num_experts_per_tok=3,
    intermediate_size=13,
)
MULTIPLIERS = {
    "embedding_multiplier": 3.0,
    "attention_multiplier": 0.25,
    "residual_multiplier": 0.6,
    "logits_scaling": 1.5,
}
GPT_OSS = family(
    "gpt_oss",
    "GptOssForCausalLM",
    head_dim=8,
    num_local_experts=5,
    num_experts_per_tok=3,
    intermediate_size=13,
    sliding_window=9,
    swiglu_limit=1.5,
)
MINIMAX = family(
    "minimax_m2",
    "MiniMaxM2ForCausalLM",
    head_dim=12,
    rotary_dim=4,
    rope_theta=300.0,
    num_local_experts=6,
    num_experts_per_tok=2,
    intermediate_size=13,
    bos_token_id=1,
    eos_token_id=2,
)
GEMMA3 = family(
    "gemma3_text",
    "Gemma3ForCausalLM",
    num_hidden_layers=3,
    head_dim=10,
    query_pre_attn_scalar=7,
    sliding_window=9,
    sliding_window_pattern=3,
)
GEMMA4 = family(
    "gemma4_text",
    "Gemma4ForCausalLM",
    num_hidden_layers=3,
    head_dim=8,
    hidden_size_per_layer_input=0,
    sliding_window=9,
    layer_types=["sliding_attention", "sliding_attention", "full_attention"],
    final_logit_softcapping=4.0,
)
PHI3 = family("phi3", "Phi3ForCausalLM", hidden_size=32, pad_token_id=0, eos_token_id=2)
LONG_ROPE = {"type": "longrope", "short_factor": [1.0, 1.2, 1.5], "long_factor": [1.1, 2.5, 7.0]}
VISION = {
    "hidden_size": 8,
    "intermediate_size": 8,
    "num_hidden_layers": 1,
    "num_attention_heads": 1,
    "image_size": 4,
    "patch_size": 2,
}
QWEN_VISION = {
    "depth": 1,
    "hidden_size": 8,
    "intermediate_size": 8,
    "num_heads": 1,
    "patch_size": 2,
    "out_hidden_size": 24,
    "num_position_embeddings": 4,
    "deepstack_visual_indexes": [],
}
MROPE = {
    "rope_theta": 800.0,
    "rope_scaling": {"rope_type": "default", "mrope_interleaved": True, "mrope_section": [2, 1, 1]},
}
QWEN3_VL_MOE = QWEN3_MOE | MROPE | {"model_type": "qwen3_vl_moe_text", "tie_word_embeddings": False}

FAMILIES = [
    Tiny(
        "qwen2-window",
        torch.bfloat16,
        QWEN2,
        {"use_sliding_window": True, "sliding_window": 7, "max_window_layers": 1},
    ),
    Tiny("qwen3-moe", torch.bfloat16, QWEN3_MOE, {"num_hidden_layers": 3, "mlp_only_layers": [1]}),
    Tiny("mixtral", torch.bfloat16, MIXTRAL, {"rope_theta": 500.0, "sliding_window": 20}),
    Tiny(
        "granite",
        torch.bfloat16,
        family("granite", "GraniteForCausalLM", attention_bias=True, mlp_bias=True),
        MULTIPLIERS,
    ),
    Tiny(
        "granite-moe",
        torch.bfloat16,
        family("granitemoe", "GraniteMoeForCausalLM"),
        MULTIPLIERS
        | {
            "num_local_experts": 7,
            "num_experts_per_tok": 3,
            "intermediate_size": 13,
            "tie_word_embeddings": True,
        },
    ),
    Tiny(
        "glm4-moe",
        torch.bfloat16,
        family("glm4_moe", "Glm4MoeForCausalLM"),
        {
            "num_hidden_layers": 3,
            "head_dim": 12,
            "attention_bias": True,
            "use_qk_norm": True,
            "n_routed_experts": 9,
            "num_experts_per_tok": 3,
            "n_group": 3,
            "topk_group": 2,
            "n_shared_experts": 2,
            "moe_intermediate_size": 7,
            "routed_scaling_factor": 1.7,
            "rope_theta": 200.0,
            "rope_scaling": {
                "rope_type": "yarn",
                "factor": 4.0,
                "original_max_position_embeddings": 40,
            },
        },
    ),
    Tiny("minimax-m2", torch.bfloat16, MINIMAX),
    Tiny("gpt-oss", torch.bfloat16, GPT_OSS),
    Tiny(
        "smollm3",
        torch.bfloat16,
        family("smollm3", "SmolLM3ForCausalLM", pad_token_id=0, bos_token_id=1, eos_token_id=2),
        {
            "no_rope_layer_interval": 2,
            "use_sliding_window": True,
            "sliding_window": 12,
            "rope_theta": 900.0,
        },
    ),
    Tiny(
        "phi3",
        torch.bfloat16,
        PHI3,
        {
            "sliding_window": 13,
            "original_max_position_embeddings": POSITIONS,
            "partial_rotary_factor": 0.75,
            "rope_scaling": LONG_ROPE,
        },
    ),
    Tiny(
        "phi3-long",
        torch.bfloat16,
        PHI3,
        {
            "original_max_position_embeddings": 32,
            "partial_rotary_factor": 0.75,
            "rope_scaling": LONG_ROPE,
        },
    ),
    Tiny(
        "gemma2",
        torch.bfloat16,
        family("gemma2", "Gemma2ForCausalLM"),
        {
            "head_dim": 10,
            "query_pre_attn_scalar": 7,
            "sliding_window": 9,
            "attn_logit_softcapping": 2.0,
            "final_logit_softcapping": 3.0,
        },
    ),
    Tiny(
        "gemma3",
        torch.bfloat16,
        GEMMA3,
        {
            "rope_theta": 700.0,
            "rope_local_base_freq": 50.0,
            "rope_scaling": {"rope_type": "linear", "factor": 2.0},
            "final_logit_softcapping": 5.0,
        },
    ),
    Tiny("gemma4", torch.bfloat16, GEMMA4, {"per_layer_config": {"2": {"head_dim": 16}}}),
    Tiny(
        "gemma3-wrapped",
        torch.bfloat16,
        wrapped("gemma3", "Gemma3", GEMMA3, VISION),
        {"mm_tokens_per_image": 4},
    ),
    Tiny(
        "gemma4-moe-wrapped",
        torch.bfloat16,
        wrapped(
            "gemma4",
            "Gemma4",
            GEMMA4
            | {
                "global_head_dim": 16,
                "attention_k_eq_v": True,
                "num_key_value_heads": 4,
                "num_global_key_value_heads": 1,
                "enable_moe_block": True,
                "num_experts": 5,
                "top_k_experts": 2,
                "moe_intermediate_size": 9,
                "use_bidirectional_attention": "vision",
            },
            None,
        ),
    ),
    Tiny(
        "mistral3-wrapped",
        torch.bfloat16,
        wrapped(
            "mistral3",
            "Mistral3",
            MISTRAL | {"sliding_window": None},
            VISION | {"model_type": "pixtral"},
        ),
        {"tie_word_embeddings": False},
    ),
    Tiny(
        "qwen3-vl",
        torch.bfloat16,
        wrapped(
            "qwen3_vl",
            "Qwen3VL",
            QWEN3 | MROPE | {"model_type": "qwen3_vl_text", "head_dim": 8},
            QWEN_VISION,
        ),
        {"tie_word_embeddings": True},
    ),
    Tiny(
        "qwen3-vl-moe",
        torch.bfloat16,
        wrapped("qwen3_vl_moe", "Qwen3VLMoe", QWEN3_VL_MOE, QWEN_VISION),
    ),
]


def compressed(form: str, **groups: dict[str, Any]) -> dict[str, Any]:
    """The keys of a compressed-tensors checkpoint, given the weights of attention or of MLPs."""
    config_groups = {
        name: {"targets": [f"re:.*{name}"], "weights": weights} for name, weights in groups.items()
    }
    return {
        "quantization_config": {
            "quant_method": "compressed-tensors",
            "format": form,
            "config_groups": config_groups,
            "ignore": ["lm_head"],
        }
    }


# Inputs are whole groups, and in blocks of 128 they end in the middle of the second.
GROUPED = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "moe_intermediate_size": 32,
    "head_dim": 8,
    "tie_word_embeddings": True,
}
LINEAR, EXPERTS = r"layers.*(_proj|w[123])\.weight", r"experts\."
FLOAT8, FLOAT4, INT4 = (
    {"type": "float", "num_bits": 8},
    {"type": "float", "num_bits": 4},
    {"type": "int", "num_bits": 4},
)

QUANTIZED = [
    Tiny(
        "fp8-blocks",
        torch.bfloat16,
        QWEN3_MOE,
        {
            "num_hidden_layers": 1,
            "hidden_size": 136,
            "moe_intermediate_size": 130,
            "num_experts": 2,
            "num_experts_per_tok": 1,
            "tie_word_embeddings": True,
            "quantization_config": {
                "quant_method": "fp8",
                "fmt": "e4m3",
                "activation_scheme": "dynamic",
                "weight_block_size": [128, 128],
            },
        },
        quantize={LINEAR: quantizers.fp8(128, 128, "_scale_inv")},
    ),
    Tiny(
        "fp8-blocks-stacked",
        torch.bfloat16,
        wrapped(
            "qwen3_vl_moe", "Qwen3VLMoe", QWEN3_VL_MOE | {"moe_intermediate_size": 20}, QWEN_VISION
        ),
        {
            "quantization_config": {
                "quant_method": "fp8",
                "weight_block_size": [16, 16],
                "ignored_layers": ["self_attn"],
            }
        },
        transpose=EXPERTS,
        quantize={EXPERTS: quantizers.fp8(16, 16, "_scale_inv")},
    ),
    Tiny(
        "fp8-tensor-ministral3",
        torch.bfloat16,
        family("ministral3", "Ministral3ForCausalLM"),
        {
            "head_dim": 8,
            "rope_parameters": {
                "rope_type": "yarn",
                "rope_theta": 600.0,
                "factor": 10.0,
                "original_max_position_embeddings": 16,
                "llama_4_scaling_beta": 0.3,
            },
            "quantization_config": {
                "quant_method": "fp8",
                "activation_scheme": "static",
                "weight_block_size": None,
            },
        },
        quantize={LINEAR: quantizers.fp8(0, 0, "_scale_inv")},
    ),
    Tiny(
        "fp8-modelopt",
        torch.bfloat16,
        SMALL,
        quantize={LINEAR: quantizers.fp8(0, 0, "_scale")},
        extra={
            f"model.layers.{layer}.self_attn.{name}_scale": scale
            for layer in range(2)
            for name, scale in [("q_proj.input", 0.1), ("k_proj.k", 0.013), ("v_proj.v", 0.021)]
        },
        modelopt={
            "quantization": {
                "quant_algo": "FP8",
                "kv_cache_quant_algo": "FP8",
                "exclude_modules": ["lm_head"],
            }
        },
    ),
    Tiny(
        "fp8-compressed",
        torch.bfloat16,
        SMALL,
        compressed(
            "float-quantized",
            self_attn=FLOAT8 | {"strategy": "tensor"},
            mlp=FLOAT8 | {"strategy": "channel"},
        ),
        quantize={
            "self_attn": quantizers.fp8(0, 0, "_scale"),
            "mlp": quantizers.fp8(1, 0, "_scale"),
        },
    ),
    Tiny(
        "mxfp4-gpt-oss",
        torch.bfloat16,
        GPT_OSS | {"hidden_size": 64, "intermediate_size": 32, "tie_word_embeddings": True},
        {
            "quantization_config": {
                "quant_method": "mxfp4",
                "modules_to_not_convert": ["model.layers.*.self_attn", "lm_head"],
            }
        },
        quantize={r"experts\..*proj$": quantizers.gpt_oss_mxfp4},
    ),
    Tiny(
        "nvfp4-modelopt",
        torch.bfloat16,
        MINIMAX | GROUPED | {"intermediate_size": 16},
        {
            "quantization_config": {
                "quant_method": "modelopt",
                "quant_algo": "NVFP4",
                "ignore": ["lm_head", "*self_attn*"],
            }
        },
        quantize={EXPERTS: quantizers.modelopt_nvfp4},
    ),
    Tiny(
        "fp4-compressed",
        torch.bfloat16,
        SMALL | GROUPED,
        compressed(
            "mixed-precision",
            self_attn=FLOAT4 | {"strategy": "group", "group_size": 32},
            mlp=FLOAT4 | {"strategy": "tensor_group", "group_size": 16},
        ),
        quantize={"self_attn": quantizers.compressed_mxfp4, "mlp": quantizers.compressed_nvfp4},
    ),
    Tiny(
        "int4-compressed",
        torch.float16,
        QWEN3_MOE | GROUPED | {"norm_topk_prob": True, "decoder_sparse_step": 2},
        compressed(
            "pack-quantized",
            self_attn=INT4 | {"strategy": "channel"},
            mlp=INT4 | {"strategy": "group", "group_size": 16, "actorder": "weight"},
        ),
        quantize={
            "self_attn.*_proj": quantizers.int4(0, torch.bfloat16),
            "mlp.*_proj": quantizers.int4(16, torch.float16),
        },
    ),
]

QWEN3_5 = family(
    "qwen3_5_text",
    "Qwen3_5ForCausalLM",
    max_position_embeddings=1024,
    rms_norm_eps=1e-4,
    head_dim=16,
    linear_num_key_heads=4,
    linear_num_value_heads=8,
    linear_key_head_dim=12,
    linear_value_head_dim=8,
    rope_parameters={
        "rope_type": "default",
        "rope_theta": 800.0,
        "partial_rotary_factor": 0.5,
        "mrope_interleaved": True,
        "mrope_section": [2, 1, 1],
    },
)
# A close choice that rounding changes stays in the state, so only light experts are left to choose.
SHARED_EXPERT = {
    "num_experts": 5,
    "num_experts_per_tok": 4,
    "moe_intermediate_size": 13,
    "shared_expert_intermediate_size": 19,
}

RECURRENT = [
    Tiny(
        "qwen3_5",
        torch.bfloat16,
        QWEN3_5,
        {
            "num_hidden_layers": 3,
            "layer_types": ["linear_attention", "full_attention", "linear_attention"],
            "linear_conv_kernel_dim": 3,
            "attention_bias": True,
            "tie_word_embeddings": True,
        },
    ),
    Tiny(
        "qwen3_5-moe-wrapped",
        torch.bfloat16,
        wrapped(
            "qwen3_5_moe",
            "Qwen3_5Moe",
            QWEN3_5
            | SHARED_EXPERT
            | {
                "model_type": "qwen3_5_moe_text",
                "num_hidden_layers": 4,
                "full_attention_interval": 2,
                "linear_num_value_heads": 12,
                "linear_value_head_dim": 4,
            },
            QWEN_VISION,
        ),
        stacked=True,
        extra={"mtp.norm.weight": 1.0},
    ),
    Tiny(
        "qwen3-next",
        torch.bfloat16,
        QWEN3_5 | SHARED_EXPERT,
        {
            "model_type": "qwen3_next",
            "architectures": ["Qwen3NextForCausalLM"],
            "num_hidden_layers": 3,
            "full_attention_interval": 3,
            "mlp_only_layers": [1],
            "norm_topk_prob": False,
            "linear_key_head_dim": 9,
            "linear_value_head_dim": 7,
            "rope_parameters": {"rope_type": "default", "rope_theta": 300.0},
        },
    ),
    # Rows that share a scale or a factor are reordered as they load.
    Tiny(
        "fp4-fp8-qwen3_5",
        torch.bfloat16,
        wrapped(
            "qwen3_5",
            "Qwen3_5",
            QWEN3_5 | GROUPED | {"full_attention_interval": 2, "head_dim": 16},
            QWEN_VISION,
        ),
        {"tie_word_embeddings": True}
        | compressed(
            "mixed-precision",
            self_attn=FLOAT8 | {"strategy": "block", "block_structure": [48, 16]},
            linear_attn=FLOAT4 | {"strategy": "tensor_group", "group_size": 16},
        ),
        quantize={
            "self_attn.*_proj": quantizers.fp8(48, 16, "_scale"),
            "linear_attn.*_proj": quantizers.compressed_nvfp4,
        },
    ),
]

DEEPSEEK = family(
    "deepseek_v3",
    "DeepseekV3ForCausalLM",
    num_key_value_heads=4,
    q_lora_rank=19,
    kv_lora_rank=21,
    qk_nope_head_dim=10,
    qk_rope_head_dim=8,
    v_head_dim=7,
    first_k_dense_replace=1,
    n_routed_experts=6,
    num_experts_per_tok=2,
    n_group=3,
    topk_group=2,
    moe_intermediate_size=9,
    rope_theta=300.0,
)
DEEPSEEK_YARN = {"type": "yarn", "factor": 4.0, "original_max_position_embeddings": 40}
DEEPSEEK_GROUPED = DEEPSEEK | {
    "hidden_size": 32,
    "intermediate_size": 32,
    "moe_intermediate_size": 32,
    "n_routed_experts": 4,
    "n_group": 1,
    "topk_group": 1,
    "q_lora_rank": 32,
    "kv_lora_rank": 32,
    "v_head_dim": 8,
}
KIMI_VISION = {
    "hidden_size": 8,
    "intermediate_size": 8,
    "num_hidden_layers": 1,
    "num_attention_heads": 1,
    "patch_size": 2,
    "pos_emb_height": 2,
    "pos_emb_width": 2,
}
LATENT_LINEAR = r"layers.*_proj(_with_mqa)?\.weight"

LATENT = [
    Tiny(
        "deepseek-v3",
        torch.bfloat16,
        DEEPSEEK,
        {
            "attention_bias": True,
            "n_shared_experts": 2,
            "routed_scaling_factor": 1.7,
            "rms_norm_eps": 0.01,
            "rope_scaling": DEEPSEEK_YARN | {"mscale": 2.0, "mscale_all_dim": 0.8},
        },
    ),
    # Blocks of scales cross the heads, and the last of kv_a_proj_with_mqa is short.
    Tiny(
        "fp8-deepseek-v3",
        torch.bfloat16,
        DEEPSEEK,
        {
            "q_lora_rank": None,
            "norm_topk_prob": False,
            "rope_scaling": DEEPSEEK_YARN,
            "quantization_config": {"quant_method": "fp8", "weight_block_size": [12, 16]},
        },
        quantize={LATENT_LINEAR: quantizers.fp8(12, 16, "_scale_inv")},
        extra={f"model.layers.{layer}.self_attn.k_proj.k_scale": 0.013 for layer in range(2)},
    ),
    Tiny(
        "int4-kimi-k25",
        torch.bfloat16,
        wrapped(
            "kimi_k25",
            "KimiK25",
            DEEPSEEK_GROUPED | {"model_type": "kimi_k2", "rope_interleave": False},
            KIMI_VISION,
        ),
        {"tie_word_embeddings": False, "projection_hidden_size": 8}
        | compressed("pack-quantized", layers=INT4 | {"strategy": "group", "group_size": 16}),
        quantize={"language_model.*" + LATENT_LINEAR: quantizers.int4(16, torch.bfloat16)},
    ),
    Tiny(
        "fp4-deepseek-v3",
        torch.bfloat16,
        DEEPSEEK_GROUPED | {"first_k_dense_replace": 0, "tie_word_embeddings": True},
        compressed(
            "mixed-precision",
            self_attn=FLOAT4 | {"strategy": "tensor_group", "group_size": 16},
            mlp=FLOAT4 | {"strategy": "group", "group_size": 32},
        ),
        quantize={
            "self_attn.*_proj": quantizers.compressed_nvfp4,
            "mlp.*_proj": quantizers.compressed_mxfp4,
        },
    ),
]

TINY = DENSE + FAMILIES + QUANTIZED + RECURRENT + LATENT
