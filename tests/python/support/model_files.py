"""Altering model files, for the tests of what is read from them and what is refused."""

import json
import zipfile

import gguf
import numpy as np
import safetensors.torch
import torch

LLAMA3 = {
    "factor": 32.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 8192,
}


def changed(table, changes):
    """None removes a key."""
    return {key: value for key, value in (table | changes).items() if value is not None}


def edit_json(path, changes):
    path.write_text(json.dumps(changed(json.loads(path.read_text()), changes)))


def edit_safetensors(folder, changes):
    path = folder / "model.safetensors"
    safetensors.torch.save_file(changed(safetensors.torch.load(path.read_bytes()), changes), path)


def edit_safetensors_header(folder, edit):
    """`edit` takes and gives the header's bytes."""
    path = folder / "model.safetensors"
    data = path.read_bytes()
    end = 8 + int.from_bytes(data[:8], "little")
    header = edit(data[8:end])
    path.write_bytes(len(header).to_bytes(8, "little") + header + data[end:])


def edit_checkpoint(folder, changes):
    path = folder / "consolidated.00.pth"
    torch.save(changed(torch.load(path), changes), path)


def rezip(path, edit=lambda name, content: content, compression=zipfile.ZIP_STORED):
    """Writes an archive again with Python's zipfile, which aligns nothing."""
    with zipfile.ZipFile(path) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w", compression) as archive:
        archive.comment = b"a comment"
        for name, content in entries.items():
            archive.writestr(name, edit(name, content))


def edit_gguf(path, keys=None, tensors=None):
    """Tensors are pairs of an array and a type's name."""
    reader = gguf.GGUFReader(path)
    old_keys = {key: field.contents() for key, field in reader.fields.items() if not key.startswith("GGUF.")}
    old_tensors = {t.name: (np.array(t.data), t.tensor_type.name) for t in reader.tensors}
    keys = changed(old_keys, keys or {})
    writer = gguf.GGUFWriter(path, keys.pop("general.architecture"))
    if "general.alignment" in keys:
        writer.add_custom_alignment(keys.pop("general.alignment"))
    for key, value in keys.items():
        writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
    for name, (array, kind) in changed(old_tensors, tensors or {}).items():
        writer.add_tensor(name, array, raw_dtype=gguf.GGMLQuantizationType[kind])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
