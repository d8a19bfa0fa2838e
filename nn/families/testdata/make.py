"""Writes cases.jsonl: what transformers computes for each of the configs below.

    python make.py

Weights and tokens follow formulas that families_test.go repeats, so no checkpoint is stored.
"""

import json
import tempfile
import zlib
from pathlib import Path

import torch
import torch.nn.functional as F
import transformers
from safetensors.torch import load_file

type Config = dict[str, object]

SMALL: Config = {
    "vocab_size": 64, "hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 2,
    "num_key_value_heads": 1, "head_dim": 16, "max_position_embeddings": 128, "pad_token_id": 3, "eos_token_id": 1,
}
EXPERTS: Config = {"num_local_experts": 4, "num_experts_per_tok": 2}
QWEN_EXPERTS: Config = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
DELTA: Config = {"linear_num_key_heads": 1, "linear_num_value_heads": 2, "linear_key_head_dim": 16, "linear_value_head_dim": 16}
LATENT: Config = {
    "num_key_value_heads": 2, "q_lora_rank": 16, "kv_lora_rank": 16, "qk_nope_head_dim": 8, "qk_rope_head_dim": 16, "v_head_dim": 8,
    "n_routed_experts": 8, "num_experts_per_tok": 2, "n_group": 2, "topk_group": 1, "moe_intermediate_size": 16, "first_k_dense_replace": 1,
}
YARN: Config = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 32}
LONG: Config = {"type": "longrope", "short_factor": [1.0, 1.1, 1.2, 1.5], "long_factor": [1.5, 3.0, 5.0, 9.0]}
ALTERNATING = ["sliding_attention", "full_attention"]

# A case that has only its model type for a name is also tested in every mode.
CASES: dict[str, Config] = {
    "llama, YaRN and GELU": {"rope_scaling": YARN | {"beta_fast": 4, "attention_factor": 1.3}, "hidden_act": "gelu", "mlp_bias": True},
    "mistral, by layer": {"sliding_window": 9, "layer_types": ALTERNATING, "num_key_value_heads": 2},
    "mistral, a window": {"sliding_window": 9, "tie_word_embeddings": True},
    "mixtral": EXPERTS | {"sliding_window": 9},
    "qwen2, late windows": {"use_sliding_window": True, "sliding_window": 9, "max_window_layers": 1, "rope_scaling": YARN},
    "qwen3, an unused window": {"sliding_window": 9, "max_window_layers": 0, "attention_bias": True, "rope_theta": 100.0},
    "qwen3_moe": QWEN_EXPERTS | {"mlp_only_layers": [0]},
    "qwen3_moe, normalized": QWEN_EXPERTS | {"norm_topk_prob": True, "decoder_sparse_step": 2, "use_sliding_window": True, "sliding_window": 9},
    "qwen3_5_text": DELTA | {"full_attention_interval": 2},
    "qwen3_5_text, one tap": DELTA | {
        "layer_types": ["full_attention", "linear_attention"], "linear_conv_kernel_dim": 1, "linear_num_key_heads": 2,
        "rope_parameters": YARN | {"partial_rotary_factor": 0.5, "mrope_section": [2, 1, 1], "mrope_interleaved": True},
    },
    "phi3": {"rope_scaling": LONG, "partial_rotary_factor": 0.5, "original_max_position_embeddings": 20},
    "phi3, within its context": {"rope_scaling": LONG, "partial_rotary_factor": 0.5, "original_max_position_embeddings": 70, "sliding_window": 9},
    "gemma3_text": {
        "sliding_window": 9, "sliding_window_pattern": 2, "query_pre_attn_scalar": 12, "final_logit_softcapping": 3.0,
        "rope_scaling": {"rope_type": "linear", "factor": 8.0}, "rope_local_base_freq": 50.0,
    },
    "gpt_oss": EXPERTS | {"sliding_window": 9},
    "deepseek_v3": LATENT | {"rope_scaling": YARN | {"mscale": 0.7, "mscale_all_dim": 1.0}, "rms_norm_eps": 0.01},
    "deepseek_v3, plain queries": LATENT | {
        "q_lora_rank": None, "v_head_dim": 32, "rope_interleave": False, "norm_topk_prob": False, "n_shared_experts": 2,
        "n_group": 4, "topk_group": 2, "attention_bias": True,
    },
}
ROWS, WIDTH, PADDING = 2, 70, 10


def pattern(name: str, like: torch.Tensor) -> torch.Tensor:
    i = torch.arange(like.numel())
    return ((31 * i * i + 7919 * i + zlib.crc32(name.encode())) % 2003 / 2003 - 0.5).reshape(like.shape)


def compute(config: Config, folder: Path) -> dict[str, float]:
    (folder / "config.json").write_text(json.dumps(config))
    model = transformers.AutoModelForCausalLM.from_config(
        transformers.AutoConfig.from_pretrained(folder), attn_implementation="eager", experts_implementation="eager"
    )
    weights = dict(model.named_parameters())
    for name, weight in (weights | {n: b for n, b in model.named_buffers() if n.endswith("bias")}).items():
        # Experts are large enough to meet gpt-oss's clamp.
        weight.data = pattern(name, weight) * (3 if name.endswith("experts.gate_up_proj") else 0.5) + name.endswith("norm.weight")

    ids = (torch.arange(ROWS * WIDTH) ** 2 % 61).reshape(ROWS, WIDTH)
    loss = F.cross_entropy(model(input_ids=ids, use_cache=False).logits.flatten(0, 1), ids.flip(1).flatten())
    result = {"loss": loss.item()}
    if hasattr(model, "router_aux_loss_coef"):
        counted = (torch.arange(ROWS * WIDTH) < ROWS * WIDTH - PADDING).reshape(ROWS, WIDTH)
        balance = model(input_ids=ids, attention_mask=counted.long(), output_router_logits=True, use_cache=False).aux_loss
        loss, result["balance"] = loss + balance, balance.item()
    loss.backward()
    # Each weight counts alike, however small its gradient.
    result["gradients"] = sum(w.grad.norm().log().item() + F.cosine_similarity(w.grad.flatten(), pattern("d" + n, w).flatten(), 0).item() for n, w in weights.items())

    model.save_pretrained(folder)
    stored = load_file(folder / "model.safetensors")
    result["saved"] = sum((value.double() * pattern(name, value)).sum().item() for name, value in stored.items())
    return result


with Path(__file__).with_name("cases.jsonl").open("w") as out:
    for case, settings in CASES.items():
        whole = {"model_type": case.split(",")[0]} | SMALL | settings
        with tempfile.TemporaryDirectory() as scratch:
            print(json.dumps({"name": case, **compute(whole, Path(scratch)), "config": whole}), file=out)
