"""Seeded Llama models with random weights, written in each format that Lapilli reads.

    model = tiny_model(num_key_value_heads=1, tie_word_embeddings=True, dtype=torch.bfloat16)
    folder = model.write_hugging_face(tmp_path / "model")
    expected = model.logits([1, 2, 3])

The truth is transformers in f32, on the very weights that the files hold.
"""

import copy
import functools
import json
from dataclasses import dataclass

import numpy as np
import pytest
import safetensors.torch
import torch

# PyTorch's threads spin while they wait, so on a busy machine several are far slower than one.
torch.set_num_threads(1)

# No size is a multiple of 32.
CONFIG = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "hidden_act": "silu",
    "hidden_size": 72,
    "intermediate_size": 203,
    "num_hidden_layers": 2,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "vocab_size": 331,
    "max_position_embeddings": 1024,
    "rms_norm_eps": 1e-5,
    "rope_theta": 10000.0,
    "tie_word_embeddings": False,
    "bos_token_id": 256,
    "eos_token_id": 257,
}
# Sizes that every quantized type divides: `tiny_model(**QUANTIZABLE)`.
QUANTIZABLE = {"hidden_size": 256, "intermediate_size": 512, "num_attention_heads": 4}

# A tensor's names in transformers, GGUF and Meta's checkpoints, less ".weight".
NAMES = [
    ("model.embed_tokens", "token_embd", "tok_embeddings"),
    ("model.norm", "output_norm", "norm"),
    ("lm_head", "output", "output"),
]
LAYER_NAMES = [
    ("input_layernorm", "attn_norm", "attention_norm"),
    ("self_attn.q_proj", "attn_q", "attention.wq"),
    ("self_attn.k_proj", "attn_k", "attention.wk"),
    ("self_attn.v_proj", "attn_v", "attention.wv"),
    ("self_attn.o_proj", "attn_output", "attention.wo"),
    ("post_attention_layernorm", "ffn_norm", "ffn_norm"),
    ("mlp.gate_proj", "ffn_gate", "feed_forward.w1"),
    ("mlp.up_proj", "ffn_up", "feed_forward.w3"),
    ("mlp.down_proj", "ffn_down", "feed_forward.w2"),
]
GGUF_FLOATS = {torch.float32: "F32", torch.float16: "F16", torch.bfloat16: "BF16"}


def head_size(config):
    return config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"]


def tiny_model(seed=0, dtype=torch.float32, sharpness=1.5, **changes):
    """`changes` are to config.json, where None removes a key. Attention scores deviate by `sharpness`."""
    config = {key: value for key, value in {**CONFIG, **changes}.items() if value is not None}
    width, hidden, vocabulary = config["hidden_size"], config["intermediate_size"], config["vocab_size"]
    queries = config["num_attention_heads"] * head_size(config)
    keys = config.get("num_key_value_heads", config["num_attention_heads"]) * head_size(config)
    generator = torch.Generator().manual_seed(seed)

    def matrix(rows, columns, gain=1.0):
        """Keeps its input's magnitude, so that every layer matters to the logits."""
        return torch.randn(rows, columns, generator=generator).mul_(gain / columns**0.5).to(dtype)

    def norm():
        return (0.5 + torch.rand(width, generator=generator)).to(dtype)

    weights = {"model.embed_tokens": matrix(vocabulary, width, 0.25 * width**0.5), "model.norm": norm()}
    if not config["tie_word_embeddings"]:
        weights["lm_head"] = matrix(vocabulary, width, 2)
    for index in range(config["num_hidden_layers"]):
        layer = {
            "input_layernorm": norm(),
            "self_attn.q_proj": matrix(queries, width, sharpness),
            "self_attn.k_proj": matrix(keys, width),
            "self_attn.v_proj": matrix(keys, width),
            "self_attn.o_proj": matrix(width, queries),
            "post_attention_layernorm": norm(),
            "mlp.gate_proj": matrix(hidden, width),
            "mlp.up_proj": matrix(hidden, width),
            "mlp.down_proj": matrix(width, hidden),
        }
        weights |= {f"model.layers.{index}.{name}": tensor for name, tensor in layer.items()}
    return TinyModel(config, {f"{name}.weight": tensor for name, tensor in weights.items()})


@dataclass
class TinyModel:
    config: dict
    weights: dict  # by transformers' names

    @functools.cached_property
    def reference(self):
        from transformers import LlamaConfig, LlamaForCausalLM

        config = LlamaConfig.from_dict(copy.deepcopy(self.config))
        with torch.device("meta"):
            model = LlamaForCausalLM(config)
        weights = {name: tensor.float() for name, tensor in self.weights.items()}
        weights.setdefault("lm_head.weight", weights["model.embed_tokens.weight"])
        model.load_state_dict(weights, assign=True)
        model.model.rotary_emb = type(model.model.rotary_emb)(config)
        return model.eval()

    def ids(self, count, seed=0):
        return np.random.default_rng(seed).integers(self.config["vocab_size"], size=count).tolist()

    def logits(self, ids, rows=0):
        """The logits after each of the last `rows` ids, or after all."""
        return reference_logits(self.reference, ids, rows)

    def write_hugging_face(self, folder, shards=1, tokenizer=True):
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "config.json").write_text(json.dumps(self.config, indent=2))
        files = [f"model-{i + 1:05}-of-{shards:05}.safetensors" for i in range(shards)]
        files = files if shards > 1 else ["model.safetensors"]
        places = {name: files[i % shards] for i, name in enumerate(self.weights)}
        for file in files:
            tensors = {name: tensor for name, tensor in self.weights.items() if places[name] == file}
            safetensors.torch.save_file(tensors, folder / file, metadata={"format": "pt"})
        if shards > 1:
            index = {"metadata": {}, "weight_map": places}
            (folder / "model.safetensors.index.json").write_text(json.dumps(index))
        if tokenizer:
            write_byte_tokenizer(folder)
        return folder

    def write_pytorch(self, folder, shards=1, legacy=False, **options):
        """A Hugging Face folder from before safetensors. Has no tokenizer."""
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "config.json").write_text(json.dumps(self.config))
        weights = {"lm_head.weight": self.weights["model.embed_tokens.weight"]} | self.weights
        files = [f"pytorch_model-{i + 1:05}-of-{shards:05}.bin" for i in range(shards)]
        files = files if shards > 1 else ["pytorch_model.bin"]
        places = {name: files[i % shards] for i, name in enumerate(weights)}
        for file in files:
            tensors = {name: tensor for name, tensor in weights.items() if places[name] == file}
            torch.save(tensors, folder / file, _use_new_zipfile_serialization=not legacy, **options)
        if shards > 1:
            index = {"metadata": {}, "weight_map": places}
            (folder / "pytorch_model.bin.index.json").write_text(json.dumps(index))
        return folder

    def write_meta(self, folder, **params):
        """Has no tokenizer. `params` are added to params.json."""
        config = self.config
        folder.mkdir(parents=True, exist_ok=True)
        params = {
            "dim": config["hidden_size"],
            "n_layers": config["num_hidden_layers"],
            "n_heads": config["num_attention_heads"],
            "n_kv_heads": config["num_key_value_heads"],
            "vocab_size": config["vocab_size"],
            # Meta's formula gives 8/9 of the hidden size, and rounds that up to the whole.
            "ffn_dim_multiplier": config["intermediate_size"] / (3 * config["hidden_size"]),
            "multiple_of": config["intermediate_size"],
            "norm_eps": config["rms_norm_eps"],
            "rope_theta": config["rope_theta"],
            **params,
        }
        (folder / "params.json").write_text(json.dumps(params))
        tensors = {meta: self.paired(name) for name, _, meta in self.names() if name in self.weights}
        tensors.setdefault("output.weight", tensors["tok_embeddings.weight"])
        torch.save(tensors, folder / "consolidated.00.pth")
        return folder

    def write_gguf(self, path, types=None, parts=1):
        """Has no tokenizer, and gives the path of the first part. Matrices take the `types` in turn, such
        as ["Q4_0", "Q6_K"]; `with_weights_of` gives the model that such a file holds."""
        gguf = pytest.importorskip("gguf")
        tensors = {ours: self.paired(name) for name, ours, _ in self.names() if name in self.weights}
        tensors |= self.gguf_rope_tensors()
        path.parent.mkdir(parents=True, exist_ok=True)
        writer = gguf.GGUFWriter(path, "llama", split_max_tensors=-(-len(tensors) // parts) * (parts > 1))
        self.add_gguf_keys(gguf, writer)
        matrices = 0
        for name, tensor in tensors.items():
            kind = "F32"
            if tensor.dim() == 2:
                kind = types[matrices % len(types)] if types else GGUF_FLOATS[tensor.dtype]
                matrices += 1
            kind = gguf.GGMLQuantizationType[kind]
            writer.add_tensor(name, quantize(gguf, tensor.float().numpy(), kind), raw_dtype=kind)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        return writer.format_shard_names(path)[0]

    def with_weights_of(self, path):
        """This model with a GGUF file's weights, as the gguf package decodes them."""
        gguf = pytest.importorskip("gguf")
        stored = {tensor.name: tensor for tensor in gguf.GGUFReader(path).tensors}
        weights = {}
        for name, ours, _ in self.names():
            if ours in stored:
                tensor = torch.tensor(gguf.quants.dequantize(stored[ours].data, stored[ours].tensor_type))
                weights[name] = reorder_heads(name, tensor, head_size(self.config) // 2, 2)
        return TinyModel(self.config, weights)

    def names(self):
        names = NAMES + [
            (f"model.layers.{i}.{name}", f"blk.{i}.{gguf}", f"layers.{i}.{meta}")
            for i in range(self.config["num_hidden_layers"])
            for name, gguf, meta in LAYER_NAMES
        ]
        return [[f"{name}.weight" for name in spellings] for spellings in names]

    def paired(self, name):
        """A tensor as Meta and GGUF store it, with the rows that RoPE turns together next to each other."""
        return reorder_heads(name, self.weights[name], 2, head_size(self.config) // 2)

    def rope(self):
        rope = {
            **self.config,
            **self.config.get("rope_scaling", {}),
            **self.config.get("rope_parameters", {}),
        }
        return {"rope_type": rope.get("type", "default"), **rope}

    def gguf_rope_tensors(self):
        if self.rope()["rope_type"] != "llama3":
            return {}
        size = head_size(self.config)
        plain = 1.0 / self.rope()["rope_theta"] ** (torch.arange(0, size, 2).float() / size)
        return {"rope_freqs.weight": plain / self.reference.model.rotary_emb.inv_freq}

    def add_gguf_keys(self, gguf, writer):
        config = self.config
        writer.add_name("tiny")
        writer.add_block_count(config["num_hidden_layers"])
        writer.add_context_length(config["max_position_embeddings"])
        writer.add_embedding_length(config["hidden_size"])
        writer.add_feed_forward_length(config["intermediate_size"])
        writer.add_head_count(config["num_attention_heads"])
        writer.add_head_count_kv(config.get("num_key_value_heads", config["num_attention_heads"]))
        writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
        writer.add_vocab_size(config["vocab_size"])
        writer.add_rope_freq_base(self.rope()["rope_theta"])
        writer.add_rope_dimension_count(head_size(config))
        writer.add_tokenizer_model("none")
        if "head_dim" in config:
            writer.add_key_length(config["head_dim"])
            writer.add_value_length(config["head_dim"])
        if self.rope()["rope_type"] == "linear":
            writer.add_rope_scaling_type(gguf.RopeScalingType.LINEAR)
            writer.add_rope_scaling_factor(self.rope()["factor"])


def reference_logits(model, ids, rows=0):
    with torch.inference_mode():
        output = model(torch.tensor([ids], device=model.device), logits_to_keep=rows, use_cache=False)
    return output.logits[0].cpu().numpy()


def reference_greedy(model, ids, count, **options):
    """The next `count` tokens, stop tokens or not."""
    options |= {"max_new_tokens": count, "do_sample": False, "eos_token_id": None}
    tokens = model.generate(torch.tensor([ids]), **options)[0, len(ids) :].tolist()
    assert len(tokens) == count
    return tokens


def reorder_heads(name, tensor, outer, inner):
    """Transposes the rows of each query or key head, seen as an [outer, inner] table."""
    if "q_proj" not in name and "k_proj" not in name:
        return tensor
    return tensor.reshape(-1, outer, inner, *tensor.shape[1:]).transpose(1, 2).reshape(tensor.shape)


def quantize(gguf, values, kind):
    """For a type that the gguf package only decodes, random blocks of the same magnitude as `values`."""
    # Where a block's f16 scales are, and the ratios between them that centre the weights on zero.
    scales = {"Q4_K": {0: 1, 1: 7.5}, "Q5_K": {0: 1, 1: 15.5}, "Q6_K": {-1: 1}, "IQ4_NL": {0: 1}}
    scales |= {"Q2_K": {-2: 1, -1: 1.5}, "Q3_K": {-1: 1}, "IQ4_XS": {0: 1}}
    if kind.name not in scales:
        return gguf.quants.quantize(values, kind)
    elements, size = gguf.GGML_QUANT_SIZES[kind]
    random = np.random.default_rng(values.view(np.uint32)[0, :4])
    blocks = random.integers(256, size=(values.size // elements, size), dtype=np.uint8)

    def scaled(scale):
        for index, ratio in scales[kind.name].items():
            blocks.view(np.float16)[:, index] = ratio * scale * random.uniform(0.7, 1.3, len(blocks))
        return blocks.reshape(len(values), -1)

    return scaled(values.std() / gguf.quants.dequantize(scaled(1), kind).std())


def write_byte_tokenizer(folder):
    """A token for each byte, then <s> (256), which starts every text, </s> (257) and <|eot_id|> (258)."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({letter: i for i, letter in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(["<s>", "</s>", "<|eot_id|>"])
    tokenizer.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 256)])
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(json.dumps({"bos_token": "<s>", "eos_token": "</s>"}))
