"""Folders that `verify --save` wrote. Users keep them and send them to others, so they are untrusted."""

import json
import random
import shutil
from pathlib import Path

import pytest
from harness import FULL, ROOT

# Written by the first release with cases, and never to be changed: a decoding step, and every primitive.
VERSION_1 = ROOT / "tests" / "data" / "cases-1"
VERSION_1_FUNCTIONS = """
copy neg abs sign to_float to_int round_f16 round_bf16 affine clamp floor ceil trunc round snap reciprocal
sqrt rsqrt exp expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh erf
sigmoid silu gelu gelu_tanh hardswish add sub mul div floor_div fmod remainder pow max min atan2 and or xor
shift_left shift_right equal not_equal less less_equal where
"""
VERSION_1_TYPES = "f32 f16 bf16 i32 q4_0 q4_1 q5_0 q5_1 q8_0 q4_k q5_k q6_k iq4_nl q2_k q3_k iq4_xs q8"


def read(folder):
    return json.loads((folder / "cases.json").read_text())


@pytest.fixture
def folder(tmp_path):
    return Path(shutil.copytree(VERSION_1, tmp_path / "cases"))


@pytest.fixture
def replay(lapilli, folder):
    """Replays the folder with another index."""

    def with_index(index, *options, **more):
        (folder / "cases.json").write_text(json.dumps(index))
        return lapilli("verify", folder, "--device", "cpu", "--threads", 1, "-r", 1, *options, **more)

    return with_index


def test_version_1_opens_whole(lapilli, device, tmp_path):
    done = lapilli("verify", VERSION_1, "--device", device, "--strict", "--save", tmp_path, "--json")
    assert [one["nodes_checked"] for one in json.loads(done.stdout)["passes"]] == [21, 15]
    for old, new in zip(read(VERSION_1)["cases"], read(tmp_path)["cases"], strict=True):
        assert old | {"note": ""} == new | {"note": ""}


def test_every_name_of_version_1_is_known(replay):
    """Each is refused for the operands of another operator, and not for its name."""
    for name in VERSION_1_FUNCTIONS.split():
        index = read(VERSION_1)
        index["cases"][0]["nodes"][0] |= {"op": name, "alpha_bits": 0, "beta_bits": 0}
        assert "known operator" not in replay(index, status=1).stderr, name
    for name in VERSION_1_TYPES.split():
        index = read(VERSION_1)
        index["cases"][0]["nodes"][0]["output"] |= {"type": name, "shape": [1, 256]}
        assert "needs a storage, a type" not in replay(index, status=1).stderr, name


def first_file(index):
    return next(storage for storage in index["cases"][0]["storages"] if storage["kind"] == "constant")


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda index: index.update(version=2), "has version 2"),
        (lambda index: index.update(format="other"), "was not written by"),
        (lambda index: index.update(cases=[]), "lists no cases"),
        (lambda index: first_file(index).update(file="../cases.json"), "16 hex digits"),
        (lambda index: first_file(index).update(file="0123456789abcdef.bin"), "0123456789abcdef.bin"),
        (lambda index: first_file(index).update(shape=[1 << 20, 32]), "bytes, and has"),
        (lambda index: index["cases"][1]["nodes"][2].update(op="fft"), "node 2: it needs a name and a known"),
        (lambda index: index["cases"][1]["nodes"][0]["output"].update(offset=1 << 20), "case 1 of"),
        (lambda index: index["cases"][1]["nodes"][6]["inputs"][0].update(storage=19), "nothing has written"),
        (lambda index: index["cases"][1].update(nodes=[0] * 70_000), "from 1 to 65536"),
    ],
)
def test_a_bad_index_is_refused_with_its_cause(replay, edit, cause):
    edit(index := read(VERSION_1))
    assert cause in replay(index, status=1).stderr


def test_a_damaged_tensor_is_refused(replay, folder):
    path = folder / first_file(read(VERSION_1))["file"]
    path.write_bytes(path.read_bytes()[::-1])
    assert f"{path.name} is damaged" in replay(read(VERSION_1), status=1).stderr


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else []:
        yield value, key
        yield from places(value[key])


def mutated(generator):
    index = read(VERSION_1)
    index["cases"] = [generator.choice(index["cases"])]
    every = list(places(index["cases"][0]))
    for holder, key in generator.sample(every, generator.choice([1, 1, 2])):
        alike = [
            other[name] for other, name in every if name == key and not isinstance(other[name], list | dict)
        ]
        edges = [0, 1, 2, 3, 5, 64, 4096, 2**20, 2**31, -1, 0.5, None, True, "", []]
        holder[key] = generator.choice(generator.choice([alike or edges, edges]))
    return index


def test_mutated_cases_run_or_are_refused(replay, device):
    """A crash, a sanitizer's finding and a false alarm each have another exit status."""
    generator, ran = random.Random(0), 0
    for _ in range((5000 if FULL else 300) // (1 if device == "cpu" else 10)):
        ran += replay(mutated(generator), "--device", device, status=(0, 1), timeout=60).returncode == 0
    assert ran
