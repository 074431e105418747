"""TFLite_Detection_PostProcess and non-maximum suppression, against LiteRT's."""

import numpy as np
import pytest
from flatbuffers import flexbuffers
from litert import Model, Quant, check

ANCHORS, CLASSES = 150, 5
SETTINGS = {"max_detections": 12, "max_classes_per_detection": 1, "num_classes": CLASSES}
SETTINGS |= {"nms_score_threshold": 0.3, "nms_iou_threshold": 0.4}
SETTINGS |= {"y_scale": 10.0, "x_scale": 9.0, "h_scale": 5.0, "w_scale": 4.0}


def predictions(seed, width=4, background=1):
    rng = np.random.default_rng(seed)
    codes, scores = rng.normal(size=(1, ANCHORS, width)), rng.random((1, ANCHORS, CLASSES + background))
    return [codes.astype(np.float32), scores.astype(np.float32)]


def anchors():
    rng = np.random.default_rng(0)
    return np.hstack([rng.random((ANCHORS, 2)), rng.uniform(0.3, 0.6, (ANCHORS, 2))]).astype(np.float32)


def detect(model, inputs, **settings):
    outputs = [model.tensor() for _ in range(4)]
    model.add("TFLite_Detection_PostProcess", inputs, outputs, bytes(flexbuffers.Dumps(SETTINGS | settings)))
    model.output(*outputs)
    return model


def detector(width=4, background=1, **settings):
    model = Model()
    return detect(model, [*map(model.input, predictions(1, width, background)), anchors()], **settings)


@pytest.mark.gpu_sample(name=["regular"])
@pytest.mark.parametrize("name", ["fast", "regular", "few of a class", "three classes a box", "keypoints"])
def test_one_graph_serves_every_picture(tmp_path, device, name):
    layout, settings = {
        "fast": ({}, {}),
        "regular": ({}, {"use_regular_nms": True}),
        "few of a class": ({}, {"use_regular_nms": True, "detections_per_class": 3}),
        "three classes a box": ({}, {"max_classes_per_detection": 3}),
        "keypoints": ({"width": 8, "background": 0}, {"nms_iou_threshold": 1.0}),
    }[name]
    feeds = [predictions(seed, **layout) for seed in range(3)]
    *_, count = check(
        detector(**layout, **settings), tmp_path, device, feeds, strict=name in ("fast", "regular")
    )
    assert count == [12]


def test_it_is_planned_without_a_picture(lapilli, tmp_path):
    assert "reduce" in lapilli("plan", detector().write(tmp_path), "--device", "cpu", "--json").stdout


@pytest.mark.parametrize("threshold", [0.995, 2.0])
def test_zeros_follow_the_last_detection(tmp_path, threshold):
    *_, count = check(detector(use_regular_nms=True, nms_score_threshold=threshold), tmp_path)
    assert count < 12 and (count > 0) == (threshold < 1)


@pytest.mark.parametrize("regular", [False, True])
def test_equal_scores_of_a_quantized_model_go_by_class_and_then_by_anchor(tmp_path, regular):
    model, (codes, scores) = Model(), predictions(2)
    inputs = [
        model.input(np.uint8(codes * 25 + 128), Quant(0.04, 128)),
        model.input(np.uint8(scores * 16), Quant(1 / 16)),
        model.constant(np.uint8(anchors() * 255), Quant(1 / 255)),
    ]
    check(detect(model, inputs, use_regular_nms=regular), tmp_path)


def selection(*sigma):
    model, corners = Model(), anchors()
    corners[:, 2:] = corners[:, :2] + corners[:, 2:] * np.sign(predictions(0)[0][0, :, :2])
    inputs = [model.input(corners), model.input(predictions(0)[1][0, :, 0].copy()), np.int32(30)]
    outputs = [model.tensor(dtype) for dtype in ["int32", *["float32"] * len(sigma), "int32"]]
    name = "NON_MAX_SUPPRESSION_V5" if sigma else "NON_MAX_SUPPRESSION_V4"
    model.output(*model.add(name, [*inputs, *np.float32([0.3, 0.8, *sigma])], outputs))
    return model


@pytest.mark.gpu_sample(sigma=[[0.3]])
@pytest.mark.parametrize("sigma", [[], [0], [0.3]], ids=["V4", "V5", "soft"])
def test_the_builtin_suppression(tmp_path, device, sigma):
    *_, count = check(selection(*sigma), tmp_path, device)
    assert 5 < count < 30
