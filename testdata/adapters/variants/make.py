"""Writes two small models, PEFT's adapters of several kinds for them, and each one's loss, beside this file."""

import json
from pathlib import Path

import torch
from peft import LoraConfig, PeftModel, get_peft_model
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM, MixtralConfig, PreTrainedModel, Qwen2Config

HERE = Path(__file__).parent
IDS = torch.tensor([[3 + i * 37 % 250 for i in range(41)]])
SIZES = {"vocab_size": 256, "hidden_size": 8, "intermediate_size": 12, "num_hidden_layers": 2, "num_attention_heads": 2, "num_key_value_heads": 1}
MODELS = {
    "tied": Qwen2Config(**SIZES, tie_word_embeddings=True, initializer_range=0.3),
    "experts": MixtralConfig(**SIZES, num_local_experts=3, initializer_range=0.3),
}
# Those named "resized" are for a vocabulary of 260.
ADAPTERS: dict[str, dict[str, object]] = {
    "patterns": {"target_modules": "all-linear", "use_rslora": True, "rank_pattern": {"o_proj": 3}, "alpha_pattern": {r"1\..*_proj": 9, "v_proj": 1}},
    "dora": {"target_modules": ["k_proj", "down_proj", "embed_tokens"], "use_dora": True},
    "saved": {"modules_to_save": ["lm_head", "input_layernorm"], "bias": "all"},
    "bias": {"lora_bias": True},
    "tokens": {"trainable_token_indices": [40, 3]},
    "resized": {"modules_to_save": ["embed_tokens"], "ensure_weight_tying": True},
}


def load(name: str, vocab: int = 256) -> PreTrainedModel:
    model = AutoModelForCausalLM.from_pretrained(HERE / name, dtype=torch.float32)
    model.resize_token_embeddings(vocab, mean_resizing=False)
    return model


def loss(model: torch.nn.Module) -> float:
    return round(model.eval()(input_ids=IDS, labels=IDS).loss.item(), 6)


def each_expert_a_module() -> float:
    """Since version 5, transformers has no such modules for PEFT to wrap. So this adds B·A to the stored weights."""
    folder, weights, factors = HERE / "experts-modules", load_file(HERE / "experts/model.safetensors"), {}
    for name in (name for name in weights if name.endswith(("w3.weight", "w2.weight", "gate.weight"))):
        a, b = torch.randn(2, weights[name].shape[1]) / 2, torch.randn(weights[name].shape[0], 2) / 2
        module = "base_model.model." + name.removesuffix(".weight")
        factors |= {module + ".lora_A.weight": a, module + ".lora_B.weight": b}
        weights[name] = weights[name].float() + 1.5 * b @ a
    LoraConfig(r=2, lora_alpha=3, target_modules=["w2", "w3", "gate"]).save_pretrained(folder)
    save_file(factors, folder / "adapter_model.safetensors")
    return loss(type(load("experts")).from_pretrained(None, config=MODELS["experts"], state_dict=weights, dtype=torch.float32))


torch.manual_seed(0)
for name, config in MODELS.items():
    AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained(HERE / name)
losses = {"experts-modules": each_expert_a_module()}
for name, settings in ADAPTERS.items():
    vocab, folder = 260 if name == "resized" else 256, HERE / f"tied-{name}"
    model = get_peft_model(load("tied", vocab), LoraConfig(r=2, lora_alpha=3, **settings))
    for weight in model.parameters():
        weight.data += weight.requires_grad * 0.3 * torch.randn_like(weight)
    model.save_pretrained(folder, save_embedding_layers=False)
    losses[folder.name] = loss(PeftModel.from_pretrained(load("tied", vocab), folder))
    (folder / "README.md").unlink()
    config = json.loads((folder / "adapter_config.json").read_text()) | {"base_model_name_or_path": "tied"}
    (folder / "adapter_config.json").write_text(json.dumps(config) + "\n")
(HERE / "losses.json").write_text(json.dumps(losses, indent=1) + "\n")
