"""`lapilli detect`, on programs that give each layout of outputs."""

import json
import os
import shutil

import numpy as np
import pytest
from picture_programs import echo, noise, oriented
from PIL import Image, ImageOps
from programs import arrays, export, module
from test_remote import adb, adbd  # noqa: F401

SIDE, CELLS, CLASSES = 64, 8 * 8 + 4 * 4 + 2 * 2, 3
# In pixels of the input. The second is the first again, and the third the same but for its class.
BOXES = np.array([[8, 20, 40, 44], [9, 21, 40, 44], [8, 20, 40, 44], [44, 18, 70, 30], [2, 30, 6, 40]], float)
SCORES, INDICES, KEPT = np.array([0.9, 0.8, 0.7, 0.6, 0.1]), np.array([2, 2, 0, 1, 1]), [0, 2, 3]


def candidates(count, boxes=BOXES, objectness=None):
    """YOLO's rows: centre, size, any objectness, and the classes' scores."""
    scores = np.eye(CLASSES)[INDICES] * SCORES[:, None]
    scores = scores if objectness is None else np.c_[np.full(len(boxes), objectness), scores / objectness]
    rows = np.c_[(boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2], scores]
    return np.r_[np.zeros((count - len(rows), rows.shape[1])), rows][None]


def layouts():
    v8, best = candidates(CELLS).transpose(0, 2, 1), [*KEPT, 4]
    boxes, scores, indices = BOXES[None, best], SCORES[None, best], INDICES[None, best]
    yx, count = boxes[..., [1, 0, 3, 2]] / SIDE, np.array([3.0])
    junk = np.c_[scores[:, :3], [[0.99]]]  # past the count
    table = np.c_[1 - SCORES, np.eye(CLASSES)[INDICES] * SCORES[:, None]][None]
    return {
        "v8": [v8],
        "v8_normalized": [candidates(CELLS, BOXES / SIDE).transpose(0, 2, 1)],
        "v8_rows": [candidates(CELLS)],
        "v8_masks": [np.concatenate([v8, np.full((1, 32, CELLS), 5)], 1), np.zeros((1, 32, 16, 16))],
        "v8_pose": [np.concatenate([v8, np.full((1, 6, CELLS), 30)], 1)],
        "v5": [candidates(3 * CELLS, objectness=0.95)],
        "v10": [np.c_[BOXES, SCORES, INDICES][None, best]],
        "v7": [np.c_[np.zeros(5), BOXES, INDICES, SCORES][best]],
        "tf1": [yx, indices * 1.0, junk, count],
        "tf2": [junk, yx, count, indices * 1.0],
        "torchvision": [boxes[0], scores[0], indices[0]],
        "zoo": [boxes / SIDE, indices, scores],
        "table": [table, BOXES[None] / SIDE],
        "offsets": [table, BOXES[None, :, ::-1] - 20],
    }


def detectors():
    import torch

    def constant(outputs):
        tensors = [torch.tensor(each.astype("f4") if each.dtype == float else each) for each in outputs]
        return module(lambda x: [each + (0 * x.sum()).to(each.dtype) for each in tensors])

    def red_box(x):
        """Its score tells the least element."""
        red = x[0, 0] - x[0, 1] > 0.5 * (x.amax() - x.amin())
        places = torch.arange(SIDE * 1.0)
        first, last = (torch.stack([red.any(0), red.any(1)]) * each for each in [SIDE - places, places + 1])
        return torch.cat([SIDE - first.amax(1), last.amax(1)]), 0.75 + x.amin()[None] / 8

    def red_yolo(x):
        return torch.cat([*red_box(x), torch.zeros(1)])[None, None]

    def red_ssd(x):
        box, score = red_box(x.permute(0, 3, 1, 2))
        return box[[1, 0, 3, 2]][None, None] / SIDE, 0 * score[None], score[None], 0 * score + 1

    def crowd(x):
        return crowded + 0 * x.sum()

    crowded = torch.cat(
        [torch.rand(1, 2, 400) * 24 + 20, torch.rand(1, 2, 400) * 30 + 5, torch.rand(1, 3, 400)], 1
    )
    picture = (torch.zeros(1, 3, SIDE, SIDE),)
    return {name: (constant(outputs), picture) for name, outputs in layouts().items()} | {
        "red_yolo": (module(red_yolo), picture),
        "red_ssd": (module(red_ssd), (torch.zeros(1, SIDE, SIDE, 3),)),
        "crowd": (module(crowd), picture),
    }


@pytest.fixture(scope="module")
def model():
    return export("detectors", detectors) / "model.pte"


@pytest.fixture
def picture(tmp_path):
    noise(size=(256, 128)).save(tmp_path / "picture.png")
    return tmp_path / "picture.png"


@pytest.fixture
def detect(lapilli, model, picture):
    def run(method, *words, status=0):
        done = lapilli(
            "detect", model, picture, "--method", method, "--device", "cpu", "--json", *words, status=status
        )
        return done.stderr if status else json.loads(done.stdout)

    return run


def assert_found(found, boxes, kept=KEPT, first=0):
    assert [each["index"] for each in found] == list(INDICES[kept] + first)
    np.testing.assert_allclose([each["score"] for each in found], SCORES[kept], rtol=1e-6)
    np.testing.assert_allclose([each["box"] for each in found], boxes[kept], atol=1e-4)


LETTERBOXED = np.minimum((BOXES - [0, 16, 0, 16]) * 4, 256)
STRETCHED = np.minimum(BOXES * [4, 2, 4, 2], 256)


@pytest.mark.parametrize("method", ["v8", "v8_normalized", "v8_masks", "v5", "v10", "v7"])
def test_yolo(detect, method):
    assert_found(detect(method), LETTERBOXED)


@pytest.mark.parametrize("method", ["tf1", "tf2", "torchvision", "zoo", "table"])
def test_ssd(detect, method):
    assert_found(detect(method), STRETCHED, first=method == "table")


def test_options(detect):
    assert_found(detect("v8", "--threshold", 0.65), LETTERBOXED, [0, 2])
    assert_found(detect("v8", "--iou", 0.99, "--threshold", 0.05), LETTERBOXED, [0, 1, 2, 3, 4])
    assert_found(detect("v8", "--top", 1), LETTERBOXED, [0])
    assert_found(detect("v8", "--resize", "stretch"), STRETCHED)
    assert detect("v8", "--threshold", 1) == []


def test_labels_or_an_option_settle_an_ambiguous_shape(detect, tmp_path):
    assert "--layout yolov5 or yolov8" in detect("v8_rows", status=1)
    assert_found(detect("v8_rows", "--layout", "yolov8"), LETTERBOXED)
    (tmp_path / "labels").write_text("a\nb\nc\n")
    assert_found(detect("v8_rows", "--labels", tmp_path / "labels"), LETTERBOXED)


@pytest.mark.parametrize(
    ("method", "text", "expected"),
    [
        ("v5", "a b c", "c a b"),
        ("tf1", "a b c d", "c a b"),
        ("tf2", "??? a b c", "c a b"),
        ("torchvision", "__background__ a b c", "b __background__ a"),
        ("table", "BACKGROUND a b c", "c a b"),
        ("table", "a b c", "c a b"),
        ("v8", "a b", None),
        ("tf1", "a b", None),
    ],
)
def test_labels(detect, tmp_path, method, text, expected):
    (tmp_path / "labels").write_text(text.replace(" ", "\n"))
    found = detect(method, "--labels", tmp_path / "labels", status=0 if expected else 1)
    assert [each["label"] for each in found] == expected.split() if expected else "give the list" in found


@pytest.mark.parametrize(("method", "score"), [("red_yolo", 0.75), ("red_ssd", 0.625)])
@pytest.mark.parametrize("orientation", [1, 2, 6, 7])
def test_boxes_are_in_the_upright_picture(detect, picture, tmp_path, method, score, orientation):
    image = Image.new("RGB", (320, 192))
    image.paste("red", (40, 30, 140, 120))
    image.save(picture, exif=oriented(orientation))
    upright = ImageOps.exif_transpose(Image.open(picture))
    [found] = detect(method, "-o", tmp_path / "out.png")
    assert found["score"] == score
    np.testing.assert_allclose(
        found["box"], upright.getbbox(), atol=320 / SIDE / 2
    )  # half a pixel of the input

    changed = (np.asarray(Image.open(tmp_path / "out.png")) != np.asarray(upright)).any(2)
    left, top, right, bottom = (int(each + 0.5) for each in found["box"])
    assert changed[top:bottom, [left, right - 1]].all() and changed[[top, bottom - 1], left:right].all()
    assert not changed[top + 1 : bottom - 1, left + 1 : right - 1].any() and not changed[bottom:].any()
    assert changed[top - 7 : top].any() and not changed[: top - 7].any()  # the caption


def test_the_table(lapilli, model, picture):
    done = lapilli("detect", model, picture, "--method", "v5", "--device", "cpu")
    assert [line.split() for line in done.stdout.splitlines()[:2]] == [
        ["score", "left", "top", "right", "bottom", "class"],
        ["0.900", "32", "16", "160", "112", "2"],
    ]
    assert "--layout yolov5" in done.stderr and "--resize letterbox" in done.stderr


def test_outputs_that_would_be_misread_are_refused(lapilli, detect, model, picture):
    assert "scores that are not from 0 to 1" in detect("v8_pose", status=1)
    assert "anchors" in detect("offsets", status=1)
    assert "does not fit that --layout" in detect("tf1", "--layout", "yolov5", status=1)
    assert (
        "is not how SSD or YOLO" in lapilli("detect", echo(), picture, "--method", "three", status=1).stderr
    )
    for method in ["v8", "tf1", "torchvision", "table"]:
        assert "lapilli detect" in lapilli("classify", model, picture, "--method", method, status=1).stderr


def test_the_drawing_replaces_only_another_png(lapilli, detect, model, picture, tmp_path):
    original = picture.read_bytes()
    os.link(picture, tmp_path / "link.png")
    (tmp_path / "notes.png").write_text("some notes of mine")
    for name, cause in [
        ("picture.png", "is the input"),
        ("link.png", "is the input"),
        ("notes.png", "holds text"),
    ]:
        assert cause in detect("v8", "-o", tmp_path / name, status=1)
    assert "cannot end in .jpg" in detect("v8", "-o", tmp_path / "out.jpg", status=2)
    assert "unexpected argument" in detect("v8", picture, status=2)
    assert "needs a picture" in lapilli("detect", model, status=2).stderr
    detect("v8", "-o", shutil.copy(picture, tmp_path / "old.png"))
    assert (tmp_path / "old.png").read_bytes() != original == picture.read_bytes()


def test_on_another_device(lapilli, adb, model, picture, tmp_path):  # noqa: F811
    (folder := tmp_path / "a 'model'" / "onnx").mkdir(parents=True)
    (folder.parent / "preprocessor_config.json").write_text(
        '{"size": 8, "image_mean": 0.2, "image_std": 0.3}'
    )
    noise().save(other := tmp_path / "an other.jpg")
    words = ["classify", shutil.copy(echo(), folder), picture, other, "--device", "cpu"]
    assert adb(*words).stdout == lapilli(*words).stdout
    (tmp_path / "labels").write_text("a\nb\nc\n")
    words = [
        "detect",
        model,
        picture,
        "--method",
        "v8",
        "--labels",
        tmp_path / "labels",
        "--device",
        "cpu",
        "-o",
    ]
    assert adb(*words, tmp_path / "far.png").stdout == lapilli(*words, tmp_path / "near.png").stdout
    assert (tmp_path / "far.png").read_bytes() == (tmp_path / "near.png").read_bytes()


@pytest.mark.slow
def test_suppression_is_torchvisions(detect, model, picture):
    import torch
    from torchvision import ops

    noise(size=(SIDE, SIDE)).save(picture)
    rows = torch.tensor(arrays(model.parent / "crowd", "output")[0][0].T)
    boxes, (scores, indices) = ops.box_convert(rows[:, :4], "cxcywh", "xyxy"), rows[:, 4:].max(1)
    kept = ops.batched_nms(boxes, scores, indices, 0.45)
    kept = kept[scores[kept] >= 0.25]
    found = detect("crowd")
    assert 20 < len(kept) < 300 and [each["index"] for each in found] == indices[kept].tolist()
    np.testing.assert_allclose([each["box"] for each in found], boxes[kept], atol=1e-4)
