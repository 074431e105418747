"""What a model gets of a picture, against Pillow, torchvision and transformers."""

import json
import shutil

import numpy as np
import pytest
from picture_programs import IMAGENET, classified, echo, elements, noise, oriented, photograph, pixels
from PIL import Image, ImageOps


@pytest.fixture(scope="module")
def photo():
    return Image.open(photograph("china")).resize((203, 131))


@pytest.fixture
def path(photo, tmp_path):
    photo.save(tmp_path / "photo.ppm")
    return tmp_path / "photo.ppm"


def resized(image, size, resample=Image.BILINEAR):
    """Across and then down. Newer releases of Pillow choose the order by its cost, and so round otherwise."""
    return image.resize((size[0], image.height), resample).resize(size, resample)


def planes(image, mean, deviation):
    return ((np.asarray(image) / 255 - mean) / deviation).transpose(2, 0, 1).ravel()


def beside(folder, **files):
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return shutil.copy(echo(), folder)


@pytest.mark.parametrize("size", [(40, 30), (7, 2), (210, 20), (20, 140)])
@pytest.mark.parametrize("name", ["nearest", "bilinear", "bicubic", "lanczos"])
def test_filters_are_pillows(lapilli, photo, path, name, size):
    found = pixels(lapilli, path, size, "--resize", "stretch", "--filter", name)
    np.testing.assert_array_equal(found, resized(photo, size, getattr(Image, name.upper())))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_turned_picture_is_cropped_upright(lapilli, photo, tmp_path, orientation):
    photo.save(path := tmp_path / "turned.png", exif=oriented(orientation))
    ImageOps.exif_transpose(Image.open(path)).save(upright := tmp_path / "upright.ppm")
    # Its passes run in the other order, and each rounds.
    found, expected = (pixels(lapilli, each, (30, 21)) for each in [path, upright])
    np.testing.assert_allclose(found, expected, atol=orientation >= 5)


@pytest.mark.parametrize(("size", "box"), [((64, 64), (0, 11, 64, 52)), ((64, 20), (16, 0, 47, 20))])
def test_letterbox(lapilli, photo, path, size, box):
    expected = Image.new("RGB", size, (114, 114, 114))
    expected.paste(photo.resize((box[2] - box[0], box[3] - box[1]), Image.BILINEAR), box)
    np.testing.assert_array_equal(pixels(lapilli, path, size, "--resize", "letterbox"), expected)


@pytest.mark.parametrize("size", [(1, 1), (1, 9000), (9000, 1)])
@pytest.mark.parametrize("fit", ["crop", "stretch", "letterbox"])
def test_thin_pictures(lapilli, tmp_path, size, fit):
    Image.new("RGB", size, (9, 99, 199)).save(tmp_path / "thin.png")
    assert list(pixels(lapilli, tmp_path / "thin.png", (9, 9), "--resize", fit)[4, 4]) == [9, 99, 199]


def test_the_input_of_each_type_and_layout(lapilli, photo, path):
    def of(method, *words):
        return elements(lapilli, echo(), path, "--method", method, *words)

    stretched = np.asarray(photo.resize((16, 12), Image.BILINEAR)).astype(float)
    np.testing.assert_allclose(of("last"), stretched.ravel() / 127.5 - 1, atol=1e-6)
    np.testing.assert_array_equal(of("bytes"), stretched.ravel())
    np.testing.assert_array_equal(of("signed"), stretched.ravel() - 128)
    np.testing.assert_array_equal(of("bytes", "--bgr"), stretched[..., ::-1].ravel())
    for method in ["grey", "grey_last"]:
        grey = np.asarray(photo.resize((16, 12), Image.BILINEAR).convert("L"))
        np.testing.assert_allclose(of(method), grey.ravel() / 255, atol=1e-6)
    expected = planes(stretched, *IMAGENET)
    for method in ["unbatched", "pair"]:
        np.testing.assert_allclose(of(method, "--resize", "stretch"), expected, atol=1e-6)
    np.testing.assert_array_equal(of("half", "--resize", "stretch").astype("f4"), expected.astype("f2"))
    np.testing.assert_allclose(of("brain", "--resize", "stretch"), expected, rtol=2**-8)
    wide = planes(resized(photo, (300, 4)), *IMAGENET)
    np.testing.assert_allclose(of("wide", "--resize", "stretch"), wide, atol=1e-6)


@pytest.mark.parametrize(
    ("words", "mean", "deviation"),
    [
        (["--mean", "0.1,0.2,0.3", "--std", "[0.5, 0.6, 0.7]"], [0.1, 0.2, 0.3], [0.5, 0.6, 0.7]),
        (["--mean", "127.5", "--std=127.5"], 0.5, 0.5),
        (["--mean", "51,102,153", "--std", 1], [0.2, 0.4, 0.6], 1 / 255),
        (["--mean", 0, "--std", 255], 0, 1),
        (["--mean", 0, "--std", 1], 0, 1),
        (["--mean", -1, "--std", 1, "--range", 255], -1 / 255, 1 / 255),
    ],
)
def test_mean_and_std(lapilli, photo, path, words, mean, deviation):
    found = elements(lapilli, echo(), path, "--size", 8, "--resize", "stretch", *words)
    np.testing.assert_allclose(
        found, planes(photo.resize((8, 8), Image.BILINEAR), mean, deviation), atol=1e-4
    )


def test_the_notes_are_options_that_give_the_same(lapilli, path, tmp_path):
    timm = {"input_size": [3, 40, 40], "crop_pct": 0.95, "mean": [0.1, 0.2, 0.3], "std": [0.5] * 3}
    model = beside(tmp_path, config={"pretrained_cfg": timm})
    done = lapilli("classify", model, path, "--device", "cpu")
    notes = [line.split(" with ")[1] for line in done.stderr.splitlines() if "(config.json)" in line]
    words = " ".join(notes).replace("(config.json)", "").split()
    assert len(notes) == 2 and "bicubic" in words
    assert lapilli("classify", model, path, "--device", "cpu", "--no-config", *words).stdout == done.stdout
    assert "--size 224x224" in lapilli("classify", model, path, "--device", "cpu", "--no-config").stderr


@pytest.mark.parametrize(
    ("key", "value"),
    [("resample", 5), ("size", {"longest_edge": 9}), ("image_std", [1, 0, 1]), ("rescale_offset", True)],
)
def test_a_setting_that_cannot_be_followed_is_named(lapilli, path, tmp_path, key, value):
    model = beside(tmp_path, preprocessor_config={"size": 8, key: value})
    message = lapilli("classify", model, path, status=1).stderr
    assert f"preprocessor_config.json: its {key} " in message and "--no-config" in message


def test_scores(lapilli, path, tmp_path):
    def of(method, *words, model=None):
        [classes] = classified(lapilli, model or echo(), path, "--method", method, *words)
        return {each["index"]: each["score"] for each in classes}

    logits = np.array([2, 1, -1])
    assert of("three") == pytest.approx(dict(enumerate(np.exp(logits) / np.exp(logits).sum())))
    assert list(of("shares", "-n", 2).items()) == [(1, pytest.approx(0.7)), (0, pytest.approx(0.2))]
    sigmoids = pytest.approx(dict(enumerate(1 / (1 + np.exp(-logits)))))
    assert of("three", "--activation", "sigmoid") == sigmoids
    assert (
        of("three", model=beside(tmp_path, config={"problem_type": "multi_label_classification"})) == sigmoids
    )
    assert of("one") == pytest.approx({0: 1 / (1 + np.exp(-2))})


def test_several_pictures(lapilli, path, tmp_path):
    noise().save(other := tmp_path / "other.png")
    words = [echo(), "--method", "last", "--device", "cpu"]
    alone = [lapilli("classify", *words, each).stdout for each in [path, other]]
    assert lapilli("classify", *words, path, other).stdout == f"{path}:\n{alone[0]}\n{other}:\n{alone[1]}"
    first, second = classified(lapilli, *words, path, other)
    assert first != second and [second] == classified(lapilli, *words, other)
    assert len(first) == 5 and list(first[0]) == ["index", "label", "score"] and first[0]["label"] is None
    done = lapilli("classify", *words, path, tmp_path / "absent.jpg", status=1)
    assert "absent.jpg" in done.stderr and not done.stdout


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        ("--method video", 1, "does not take a grey or RGB picture, but float32[1, 5, 12, 16]"),
        ("--method nan", 1, "NaN"),
        ("--method last --size 20", 1, "must have the shape"),
        ("--mean 1", 2, "both --mean and --std"),
        ("--mean 0,5 --std 0,5", 2, "one number or three"),
        ("--mean 1 --std 0", 2, "above 0"),
        *[(f"--std 1 --mean={bad}", 2, "takes numbers") for bad in ["", "a", "1,2,3,4", "nan", "1e99"]],
        *[(f"--size {bad}", 2, "WIDTHxHEIGHT") for bad in ["0", "1.5", "3x4x5", "9000"]],
        ("--resize fit", 2, "crop, stretch or letterbox"),
    ],
)
def test_refusals(lapilli, path, words, status, cause):
    assert cause in lapilli("classify", echo(), path, "--device", "cpu", *words.split(), status=status).stderr


@pytest.mark.slow
@pytest.mark.parametrize("size", [(640, 427), (427, 640), (333, 500), (501, 375), (100, 77)])
def test_the_default_is_torchvisions(lapilli, tmp_path, size):
    from torchvision.models import ResNet18_Weights

    (image := Image.open(photograph("flower")).resize(size)).save(path := tmp_path / "flower.png")
    expected = ResNet18_Weights.IMAGENET1K_V1.transforms()(image)
    np.testing.assert_allclose(elements(lapilli, echo(), path), expected.ravel(), atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(("mode", "size"), [("center", 42), ("squash", (42, 42))])
def test_timms_config(lapilli, photo, path, tmp_path, mode, size):
    from torchvision.transforms import functional

    timm = {"input_size": [3, 40, 40], "crop_pct": 0.95, "crop_mode": mode, "interpolation": "bicubic"}
    model = beside(tmp_path, config={"pretrained_cfg": timm | {"mean": [0.1, 0.2, 0.3], "std": [0.5] * 3}})
    expected = functional.center_crop(functional.resize(photo, size, Image.BICUBIC), 40)
    np.testing.assert_allclose(
        elements(lapilli, model, path), planes(expected, [0.1, 0.2, 0.3], 0.5), atol=1e-6
    )


@pytest.mark.slow
def test_linear_is_not_antialiased(lapilli, photo, path):
    import torch

    values = torch.tensor(np.asarray(photo)).permute(2, 0, 1)[None].double()
    for size in [(40, 30), (230, 9)]:
        expected = torch.nn.functional.interpolate(values, size[::-1], mode="bilinear")[0].permute(1, 2, 0)
        found = pixels(lapilli, path, size, "--resize", "stretch", "--filter", "linear")
        np.testing.assert_allclose(found, expected, atol=1)  # each pass rounds


SQUARE, SHORTEST = {"height": 45, "width": 45}, {"shortest_edge": 45}
CROP = {"crop_size": {"height": 38, "width": 38}}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("ViT", {"size": {"height": 30, "width": 45}}),
        ("ViT", {"size": SQUARE, "do_rescale": False, "do_normalize": False}),
        ("ConvNext", {"size": SHORTEST}),
        ("ConvNext", {"size": {"shortest_edge": 384}}),
        ("DeiT", {"size": SQUARE} | CROP),
        ("Beit", {"size": SQUARE, "do_center_crop": False} | CROP),
        *[(name, {"size": SHORTEST} | CROP) for name in ["Bit", "CLIP", "MobileNetV2", "MobileViT", "Levit"]],
        ("PoolFormer", {"size": {"shortest_edge": 38}} | CROP),
        ("EfficientNet", {"size": SQUARE, "image_std": [0.3, 0.4, 0.5], "resample": 0}),
    ],
)
def test_transformers_processors(lapilli, photo, path, tmp_path, family, settings):
    import transformers

    processor = getattr(transformers, f"{family}ImageProcessorPil")(**settings)
    processor.save_pretrained(tmp_path)
    (tmp_path / "onnx").mkdir()
    found = elements(lapilli, beside(tmp_path / "onnx"), path)
    np.testing.assert_allclose(found, np.ravel(processor(photo).pixel_values), atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("repo", "family"),
    [
        ("microsoft/resnet-50", "ConvNext"),
        ("google/vit-base-patch16-224", "ViT"),
        ("facebook/dinov2-small", "Bit"),
    ],
)
def test_published_processors(lapilli, download, tmp_path, repo, family):
    import transformers

    shutil.copy(download(repo, "preprocessor_config.json") / "preprocessor_config.json", tmp_path)
    processor = getattr(transformers, f"{family}ImageProcessorPil").from_pretrained(tmp_path)
    expected = processor(Image.open(photograph("china"))).pixel_values
    found = elements(lapilli, beside(tmp_path), photograph("china"))
    np.testing.assert_allclose(found, np.ravel(expected), atol=1e-5)
