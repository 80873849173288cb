"""The tensors of DeepSeek V3, as its releases have them and as llama.cpp reads them."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import gguf_weights
import numpy as np
import safetensors_files

# llama.cpp absorbs kv_b_proj, as Baton does. Given a file with this after its type, it
# expands the latents and caches whole keys and values, which takes fewer operations.
EXPANDED = "-expanded"
FORMS = ["", EXPANDED]


def tensor_shapes(config: dict[str, Any]) -> dict[str, list[int]]:
    width, heads, rank = config["hidden_size"], config["num_attention_heads"], config["q_lora_rank"]
    latent, value = config["kv_lora_rank"], config["v_head_dim"]
    still, rotated = config["qk_nope_head_dim"], config["qk_rope_head_dim"]
    attention = {
        "input_layernorm.weight": [width],
        "self_attn.q_a_proj.weight": [rank, width],
        "self_attn.q_a_layernorm.weight": [rank],
        "self_attn.q_b_proj.weight": [heads * (still + rotated), rank],
        "self_attn.kv_a_proj_with_mqa.weight": [latent + rotated, width],
        "self_attn.kv_a_layernorm.weight": [latent],
        "self_attn.kv_b_proj.weight": [heads * (still + value), latent],
        "self_attn.o_proj.weight": [width, heads * value],
        "post_attention_layernorm.weight": [width],
    }

    def mlp(at: str, size: int) -> dict[str, list[int]]:
        parts = {"gate": [size, width], "up": [size, width], "down": [width, size]}
        return {f"{at}.{part}_proj.weight": shape for part, shape in parts.items()}

    count, size = config["n_routed_experts"], config["moe_intermediate_size"]
    experts = {"mlp.gate.weight": [count, width], "mlp.gate.e_score_correction_bias": [count]}
    experts |= mlp("mlp.shared_experts", config["n_shared_experts"] * size)
    for expert in range(count):
        experts |= mlp(f"mlp.experts.{expert}", size)

    table = [config["vocab_size"], width]
    shapes = {"model.embed_tokens.weight": table, "lm_head.weight": table}
    for i in range(config["num_hidden_layers"]):
        is_dense = i < config["first_k_dense_replace"]
        layer = attention | (mlp("mlp", config["intermediate_size"]) if is_dense else experts)
        shapes |= {f"model.layers.{i}.{name}": shape for name, shape in layer.items()}
    return shapes | {"model.norm.weight": [width]}


def convert(folder: Path, weights: str, path: Path) -> None:
    config = json.loads((folder / "config.json").read_text())
    if gguf_weights.rope_of(config) or not config["q_lora_rank"]:
        raise SystemExit(f"{folder}: DeepSeek V3 needs plain rope and a q_lora_rank to be compared")
    latent, rotated = config["kv_lora_rank"], config["qk_rope_head_dim"]
    key, value = config["qk_nope_head_dim"] + rotated, config["v_head_dim"]
    expanded = weights.endswith(EXPANDED)

    writer = gguf_weights.new_writer(path, "deepseek2", config)
    gguf_weights.no_tokenizer(writer, folder)
    writer.add_head_count_kv(config["num_attention_heads"] if expanded else 1)
    writer.add_key_length(key if expanded else latent + rotated)
    writer.add_value_length(value if expanded else latent)
    if not expanded:
        writer.add_key_length_mla(key)
        writer.add_value_length_mla(value)
    writer.add_rope_dimension_count(rotated)
    writer.add_q_lora_rank(config["q_lora_rank"])
    writer.add_kv_lora_rank(latent)
    writer.add_leading_dense_block_count(config["first_k_dense_replace"])
    writer.add_expert_count(config["n_routed_experts"])
    writer.add_expert_used_count(config["num_experts_per_tok"])
    writer.add_expert_shared_count(config["n_shared_experts"])
    writer.add_expert_group_count(config["n_group"])
    writer.add_expert_group_used_count(config["topk_group"])
    writer.add_expert_feed_forward_length(config["moe_intermediate_size"])
    writer.add_expert_gating_func(gguf.ExpertGatingFuncType.SIGMOID)
    writer.add_expert_weights_norm(config["norm_topk_prob"])
    writer.add_expert_weights_scale(config["routed_scaling_factor"])
    gguf_weights.finish(writer, tensors(folder, config, expanded), weights.removesuffix(EXPANDED))


def tensors(folder: Path, config: dict[str, Any], expanded: bool) -> Iterator[tuple[str, Any]]:
    saved, layers = dict(safetensors_files.read(folder)), config["num_hidden_layers"]

    def stack(layer: int, part: str) -> Any:
        at, experts = f"model.layers.{layer}.mlp.experts", range(config["n_routed_experts"])
        return np.stack([saved.pop(f"{at}.{expert}.{part}_proj.weight") for expert in experts])

    for i in range(config["first_k_dense_replace"], layers):
        # It can take gates and their values as one product, as Baton does.
        up = np.concatenate([stack(i, "gate"), stack(i, "up")], axis=1)
        yield f"blk.{i}.ffn_gate_up_exps.weight", up
        yield f"blk.{i}.ffn_down_exps.weight", stack(i, "down")
        bias = saved.pop(f"model.layers.{i}.mlp.gate.e_score_correction_bias")
        yield f"blk.{i}.exp_probs_b.bias", bias
    for i in range(0 if expanded else layers):
        both = saved.pop(f"model.layers.{i}.self_attn.kv_b_proj.weight")
        heads = both.reshape(config["num_attention_heads"], -1, config["kv_lora_rank"])
        keys, values = np.split(heads, [config["qk_nope_head_dim"]], axis=1)
        yield f"blk.{i}.attn_k_b.weight", keys.swapaxes(1, 2).copy()
        yield f"blk.{i}.attn_v_b.weight", values.copy()
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.DEEPSEEK2, layers)
    for name, values in saved.items():
        yield names.get_name(name, try_suffixes=(".weight",)) or name, values
