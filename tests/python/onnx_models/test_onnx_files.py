"""External data, open sizes and annotations, through the commands and the APIs."""

import json
import shutil

import lapilli as package
import numpy as np
import onnx
import onnx_suite  # noqa: F401, for it tells the package where the library is
import pytest
from mock_hub import REPO
from onnx_files import check, execute, floats, input_words, parse, plan, truth, write
from test_hub import forms, hub  # noqa: F401
from test_remote import adb, adbd  # noqa: F401

X = floats(3, 32)
LAYER = "(float[N, 32] x) => (float[N, 16] y) { a = MatMul(x, w) y = Add(a, b) }"


def layer():
    return parse(LAYER, w=floats(32, 16), b=floats(16))


def with_external_data(folder, location="weights.bin", model=None):
    (folder / location).parent.mkdir(parents=True, exist_ok=True)
    return write(folder, model or layer(), save_as_external_data=True, location=location, size_threshold=0)


def edit_external(path, **entries):
    model = onnx.load(path, load_external_data=False)
    for entry in (entry for tensor in model.graph.initializer for entry in tensor.external_data):
        entry.value = entries.get(entry.key, entry.value)
    path.write_bytes(model.SerializeToString())


@pytest.fixture
def refusal(lapilli):
    return lambda path, *options: lapilli("plan", path, "--device", "cpu", *options, status=1).stderr


@pytest.mark.parametrize("location", ["weights.bin", "data/a..b"])
def test_external_data(tmp_path, device, location):
    path = with_external_data(tmp_path)
    (tmp_path / "data").mkdir()
    (tmp_path / "weights.bin").rename(tmp_path / location)
    edit_external(path, location=location)
    check(path, [X], device=device)


def test_a_file_for_each_of_many_tensors(tmp_path):
    sums = " ".join(f"y{i + 1} = Add(y{i}, b{i})" for i in range(100))
    model = parse(
        f"(float[3, 32] y0) => (float[3, 32] y100) {{ {sums} }}",
        **{f"b{i}": floats(32, seed=i) for i in range(100)},
    )
    check(
        write(tmp_path, model, save_as_external_data=True, all_tensors_to_one_file=False, size_threshold=0),
        [X],
    )


@pytest.mark.parametrize("skew", range(4))
def test_weights_at_any_alignment(tmp_path, skew):
    model = layer()
    model.producer_name = "p" * skew
    check(write(tmp_path, model), [X])


@pytest.mark.parametrize(
    "location", ["../weights.bin", "a/../../weights.bin", "{}/weights.bin", "", "link", "links/weights.bin"]
)
def test_external_data_never_comes_from_outside_the_folder(refusal, tmp_path, location):
    inner = tmp_path / "model"
    (inner / "a").mkdir(parents=True)
    path = with_external_data(tmp_path).rename(inner / "model.onnx")
    (inner / "link").symlink_to("../weights.bin")
    (inner / "links").symlink_to(tmp_path)
    edit_external(path, location=location.format(tmp_path))
    assert "within the model's folder" in refusal(path)


def test_links_into_hugging_face_s_blobs_are_followed(tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshots" / "1" / "onnx"
    expected = truth(with_external_data(blobs), X)
    snapshot.mkdir(parents=True)
    for name, blob in [("model.onnx", "aa"), ("weights.bin", "bb")]:
        (blobs / name).rename(blobs / blob)
        (snapshot / name).symlink_to(f"../../../blobs/{blob}")
    np.testing.assert_allclose(execute(snapshot / "model.onnx", [X]), expected, atol=1e-5)


def test_external_data_that_is_elsewhere_short_or_needless(refusal, tmp_path):
    path, moved = with_external_data(tmp_path / "model"), tmp_path / "weights.bin"
    expected = truth(path, X)
    (tmp_path / "model" / "weights.bin").rename(moved)
    assert "'weights.bin' is not a file within the model's folder" in refusal(path)
    np.testing.assert_allclose(execute(path, [X], "--data", moved), expected, atol=1e-5)
    moved.write_bytes(moved.read_bytes()[:-1])
    assert "ends before the tensor 'b' does" in refusal(path, "--data", moved)
    assert "has no external data" in refusal(write(tmp_path, layer()), "--data", moved)
    for entries in [{"offset": "-1"}, {"length": "4"}, {"offset": "9" * 30}]:
        edit_external(path, **entries)
        assert "the file is damaged" in refusal(path)


@pytest.mark.parametrize("way", ["descriptor", "memory"])
def test_external_data_as_an_asset(program, tmp_path, way):
    """A table of logits for each token is a language model, which the helper can run."""
    table = floats(40, 40)
    model = parse(
        "(int64[1, 16] token) => (float[1, 16, 40] logits) { logits = Gather(table, token) }", table=table
    )
    parts = [with_external_data(tmp_path, model=model).read_bytes(), (tmp_path / "weights.bin").read_bytes()]
    (tmp_path / "app.apk").write_bytes(b"".join(parts))
    words, expected = ["model.onnx", 0, len(parts[0]), "weights.bin", *map(len, parts)], [7]
    while len(expected) <= 8:
        expected.append(int(table[expected[-1]].argmax()))
    done = program("assets")(way, tmp_path / "app.apk", "cpu", 7, 2, *words)
    assert list(map(int, done.stdout.split())) == expected[1:]
    done = program("assets")(way, tmp_path / "app.apk", "cpu", 7, 1, *words[:3], status=1)
    assert "needs its external data 'weights.bin' as another asset" in done.stderr


def test_on_another_device(adb, tmp_path):  # noqa: F811
    path = with_external_data(tmp_path / "here")
    (path.parent / "private.bin").write_text("stays here")
    np.testing.assert_allclose(execute(path, [X], run=adb), truth(path, X), atol=1e-5)
    assert {file.name for file in adb.folder.glob("files/*/*.*")} == {
        "model.onnx",
        "weights.bin",
        "input_0.npy",
    }
    shutil.rmtree(adb.folder / "files")
    (path.parent / "weights.bin").rename(tmp_path / "outside.bin")
    (path.parent / "weights.bin").symlink_to(tmp_path / "outside.bin")
    assert "within the model's folder" in adb("plan", path, status=1).stderr
    assert [file.name for file in adb.folder.glob("files/*/*.*")] == ["model.onnx"]


@pytest.mark.parametrize("client", ["lapilli", pytest.param("python", marks=pytest.mark.slow)])
def test_from_the_hub(hub, tmp_path, client):  # noqa: F811
    path = with_external_data(tmp_path / "repo", "model.onnx_data")
    hub.files |= {f"onnx/{file.name}": file.read_bytes() for file in path.parent.iterdir()} | {
        "onnx/other.onnx_data": b"x"
    }
    name = f"hf:{REPO}/onnx/model.onnx"
    if client == "python":
        from test_python import python

        script = "import json, lapilli, sys; program = lapilli.Program(sys.argv[1], device='cpu');"
        script += "print(program.run(json.loads(sys.argv[2]))[0].tolist())"
        found = [json.loads(python(script, name, X.tolist()))]
    else:
        found = execute(name, [X])
    np.testing.assert_allclose(found, truth(path, X), atol=1e-5)
    assert {file.name for file in hub.folder.glob("snapshots/*/onnx/*")} == {
        "model.onnx",
        "model.onnx_data",
        "config.json",
    }


def test_a_copy_beside_a_checkpoint_does_not_stand_for_the_folder(refusal, tmp_path):
    write(tmp_path, layer())
    (tmp_path / "pytorch_model.bin").write_text("damaged")
    assert "model.onnx" not in refusal(tmp_path)


def test_open_sizes(lapilli, refusal, tmp_path):
    path = write(tmp_path, layer())
    assert (
        "is taken as float32[1, 32]; --shape chooses another"
        in lapilli("plan", path, "--device", "cpu").stderr
    )
    for shape in ["700x32", "x=700,32"]:
        assert plan(path, "--shape", shape)["device_bytes"] > 700 * 48 * 4 > plan(path)["device_bytes"]
    for shape in ["7x31", "y=7x32", "7"]:
        assert "fits no input with open sizes" in refusal(path, "--shape", shape)
    for shape in ["", "7x", "-7x32", "1x1x1x1x1x1x1", f"{2**62}x32"]:
        assert "is no shape" in refusal(path, f"--shape={shape}")
    done = lapilli("exec", path, *input_words(tmp_path, [floats(2, 31)]), "-o", tmp_path / "out", status=1)
    assert "must have the shape [?, 32], not [2, 31]" in done.stderr


def test_bench_verify_and_tune(lapilli, tmp_path, device):
    words = [write(tmp_path, layer()), "--device", device, "--shape", "5x32", "--json"]
    assert json.loads(lapilli("bench", *words, "-r", 1).stdout)["latency_ms"] > 0
    assert json.loads(lapilli("verify", *words).stdout)["ok"]
    if device != "cpu":
        assert json.loads(lapilli("tune", *words, env={"LAPILLI_CACHE": str(tmp_path)}).stdout)


def annotated(**metadata):
    text = """(uint8[N, 3, H, W] images) => (int8[N, 3, H, W] scores)
        { a = DequantizeLinear(images, s, z) scores = QuantizeLinear(a, t, o) }"""
    model = parse(text, s=np.float32(0.5), z=np.uint8(128), t=np.float32(0.25), o=np.int8(-3))
    onnx.helper.set_model_props(model, metadata)
    return model


@pytest.mark.slow
def test_python_shows_the_annotations(tmp_path):
    labels = ("cat", "potter's wheel", 'a "b", \\c\'', "火山")
    model = annotated(names=str(dict(enumerate(labels))), author="Ultralytics", imgsz="[640, 320]")
    with package.Program(write(tmp_path, model), device="cpu") as program:
        assert program.methods == {"forward": [package.Input("uint8", (1, 3, 640, 320), (0, 2, 3))]}
        assert program.input_annotations == {
            "forward": [package.Annotation("images", 0.5, 128, (0,), (255,))]
        }
        assert program.output_annotations == {
            "forward": [package.Annotation("scores", 0.25, -3, labels=labels)]
        }
    for text, expected in [
        (json.dumps(labels), labels),
        (json.dumps({"1": "b", "0": "a"}), ("a", "b")),
        *((text, ()) for text in ["{0: 'a', 2: 'c'}", "{0: 'a', 0: 'b'}", "['a', 'b", "[1]", "80", ""]),
    ]:
        with package.Program(
            write(tmp_path, annotated(names=text)), device="cpu", shapes="2x3x8x8"
        ) as program:
            assert program.output_annotations["forward"][0].labels == expected
            assert program.methods["forward"][0].shape == (2, 3, 8, 8)
