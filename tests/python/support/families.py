"""A seeded random-weight model of each family, whose config.json is spelled as its publisher spells it.

transformers builds the model and names its weights, and the gguf package gives their names in GGUF.
"""

import copy
import functools
import json
import math
from dataclasses import dataclass

import gguf
import numpy as np
import safetensors.torch
import torch
from hollow_models import finish_hollow
from tiny_models import reference_logits, reorder_heads, write_byte_tokenizer

SIZES = {
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "vocab_size": 288,
    "max_position_embeddings": 1024,
    "bos_token_id": 256,
    "eos_token_id": 257,
    "pad_token_id": 258,
}
QWEN = {"rope_theta": 1e6, "sliding_window": 9, "use_sliding_window": False, "max_window_layers": 1}
GEMMA = {
    "model_type": "gemma3_text",
    "head_dim": 32,
    "query_pre_attn_scalar": 32,
    "sliding_window": 9,
    "rope_local_base_freq": 100.0,
}
LONGROPE = {
    "type": "longrope",
    "short_factor": [1.0, 1.1, 1.2, 1.5, 2.0, 2.5],
    "long_factor": [1.5, 2.0, 4.0, 9.0, 20.0, 40.0],
}
LFM2 = {
    "model_type": "lfm2",
    "num_hidden_layers": 4,
    "block_ff_dim": 130,
    "block_multiple_of": 32,
    "block_auto_adjust_ff_dim": True,
    "conv_L_cache": 3,
    "norm_eps": 1e-3,
}
CONFIGS = {
    "mistral": {"model_type": "mistral", "sliding_window": 9, "head_dim": 24},
    "qwen2": {"model_type": "qwen2", **QWEN, "tie_word_embeddings": True},
    "qwen3": {"model_type": "qwen3", **QWEN, "head_dim": 32},
    "gemma3": {
        **GEMMA,
        "num_hidden_layers": 7,
        "num_key_value_heads": 1,
        "rope_scaling": {"rope_type": "linear", "factor": 8.0},
    },
    "phi3": {"model_type": "phi3", "num_key_value_heads": 4, "sliding_window": 9},
    "phi4-mini": {
        "model_type": "phi3",
        "partial_rotary_factor": 0.75,
        "original_max_position_embeddings": 64,
        "rope_scaling": LONGROPE,
        "sliding_window": 262144,
        "tie_word_embeddings": True,
    },
    "lfm2": {**LFM2, "full_attn_idxs": [2]},
}

# The sizes of Qwen2.5 0.5B, Qwen3 0.6B, Gemma 3 1B, Phi-3 mini, Phi-4 mini and LFM2 1.2B.
KEYS = [
    "hidden_size",
    "intermediate_size",
    "num_attention_heads",
    "num_key_value_heads",
    "head_dim",
    "vocab_size",
]
REAL_SIZES = {
    "qwen2": [896, 4864, 14, 2, 64, 151936],
    "qwen3": [1024, 3072, 16, 8, 128, 151936],
    "gemma3": [1152, 6912, 4, 1, 256, 262144],
    "phi3": [3072, 8192, 32, 32, 96, 32064],
    "phi4-mini": [3072, 8192, 24, 8, 128, 200064],
    "lfm2": [2048, 8192, 32, 8, 64, 65536],
}


def write_hollow_family(path, name):
    """A Q4_0 file with few layers of a real model's sizes."""
    changes = dict(zip(KEYS, REAL_SIZES[name])) | {"max_position_embeddings": 32768, "rope_scaling": None}
    changes |= {"sliding_window": 512, "block_ff_dim": 12288, "num_hidden_layers": 3}
    model = family_model(name, **changes)
    with torch.device("meta"):
        model.reference = model.build()
    writer, tensors = model.start_gguf(path)
    return finish_hollow(path, writer, {name: tuple(t.shape) for name, t in tensors.items()}, "Q4_0", "Q8_0")


def family_model(name, **changes):
    """`changes` are to config.json, where None removes a key."""
    config = {**SIZES, **CONFIGS.get(name, {"model_type": name}), **changes}
    return FamilyModel({key: value for key, value in config.items() if value is not None})


def randomize(model):
    """Every weight matters to the logits, and no norm is the identity."""
    generator = torch.Generator().manual_seed(0)
    for name, weight in model.named_parameters():
        if weight.dim() == 1:
            low = -0.5 if "bias" in name or "gemma" in model.config.model_type else 0.5
            weight.data = low + torch.rand(weight.shape, generator=generator)
        else:
            gain = 0.25 if "embed" in name else weight.shape[-1] ** -0.5
            weight.data = torch.randn(weight.shape, generator=generator) * gain
    return model.eval()


@dataclass
class FamilyModel:
    config: dict

    def build(self):
        from transformers import CONFIG_MAPPING, AutoModelForCausalLM

        config = CONFIG_MAPPING[self.config["model_type"]].from_dict(copy.deepcopy(self.config))
        return AutoModelForCausalLM.from_config(config)

    @functools.cached_property
    def reference(self):
        return randomize(self.build())

    @property
    def weights(self):
        return {name: weight.data for name, weight in self.reference.named_parameters()}

    def ids(self, count):
        return np.random.default_rng(0).integers(self.config["vocab_size"], size=count).tolist()

    def logits(self, ids, rows=0):
        return reference_logits(self.reference, ids, rows)

    def write_hugging_face(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "config.json").write_text(json.dumps(self.config, indent=2))
        safetensors.torch.save_file(self.weights, folder / "model.safetensors", metadata={"format": "pt"})
        write_byte_tokenizer(folder)
        return folder

    def start_gguf(self, path):
        """A writer with the keys that llama.cpp's converter gives the family, and the tensors to add."""
        config = self.reference.config
        architecture = {"mistral": "llama", "gemma3_text": "gemma3"}.get(config.model_type, config.model_type)
        names = gguf.TensorNameMap(gguf.MODEL_ARCH[architecture.upper()], config.num_hidden_layers)
        writer = gguf.GGUFWriter(path, architecture)
        self.add_sizes(writer)
        self.add_rope(writer)
        tensors = {}
        for name, weight in self.weights.items():
            if architecture == "llama":
                weight = reorder_heads(name, weight, 2, config.head_dim // 2)
            if architecture == "gemma3" and name.endswith("norm.weight"):
                weight = weight + 1
            stored = weight.squeeze(1) if weight.dim() == 3 else weight
            tensors[names.get_name(name, try_suffixes=(".weight", ".bias"))] = stored
        return writer, tensors

    def write_gguf(self, path):
        """Has no tokenizer."""
        writer, tensors = self.start_gguf(path)
        for name, tensor in tensors.items():
            writer.add_tensor(name, tensor.numpy())
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        return path

    def add_sizes(self, writer):
        config, heads = self.reference.config, self.reference.config.num_key_value_heads
        writer.add_block_count(config.num_hidden_layers)
        writer.add_context_length(config.max_position_embeddings)
        writer.add_embedding_length(config.hidden_size)
        down = next(weight for name, weight in self.weights.items() if "down_proj" in name or "w2" in name)
        writer.add_feed_forward_length(down.shape[1])
        writer.add_head_count(config.num_attention_heads)
        if config.model_type == "lfm2":
            heads = [0 if kind == "conv" else heads for kind in config.layer_types]
            writer.add_shortconv_l_cache(config.conv_L_cache)
        writer.add_head_count_kv(heads)
        writer.add_layer_norm_rms_eps(getattr(config, "rms_norm_eps", None) or config.norm_eps)
        if "head_dim" in self.config:
            writer.add_key_length(config.head_dim)
            writer.add_value_length(config.head_dim)
        if getattr(config, "sliding_window", None):
            writer.add_sliding_window(config.sliding_window)

    def add_rope(self, writer):
        config = self.reference.config
        rope = config.rope_parameters.get("full_attention", config.rope_parameters)
        writer.add_rope_freq_base(rope["rope_theta"])
        if "sliding_attention" in config.rope_parameters:
            writer.add_rope_freq_base_swa(config.rope_parameters["sliding_attention"]["rope_theta"])
        if rope["rope_type"] == "linear":
            writer.add_rope_scaling_type(gguf.RopeScalingType.LINEAR)
            writer.add_rope_scaling_factor(rope["factor"])
        if rope["rope_type"] == "yarn":
            writer.add_rope_scaling_type(gguf.RopeScalingType.YARN)
            writer.add_rope_scaling_factor(rope["factor"])
            writer.add_rope_scaling_orig_ctx_len(rope["original_max_position_embeddings"])
            for ours, theirs in [("beta_fast",) * 2, ("beta_slow",) * 2, ("attention_factor", "attn_factor")]:
                if ours in rope:
                    getattr(writer, f"add_rope_scaling_yarn_{theirs}")(rope[ours])
        if "partial_rotary_factor" in self.config:
            size = config.hidden_size // config.num_attention_heads
            writer.add_rope_dimension_count(int(size * self.config["partial_rotary_factor"]))
        if rope["rope_type"] == "longrope":
            original = config.original_max_position_embeddings
            writer.add_rope_scaling_orig_ctx_len(original)
            writer.add_rope_scaling_attn_factors(math.log(config.max_position_embeddings, original) ** 0.5)
            for kind in ["long", "short"]:
                writer.add_tensor(f"rope_factors_{kind}.weight", np.float32(rope[f"{kind}_factor"]))
