"""Trained models, against LiteRT."""

import numpy as np
import published
import pytest
from litert import LiteRT, assert_match, packed, run, schema

QUICK = [
    "face_detection_short_range",
    "face_detection_full_range_sparse",
    "selfie_segmentation",
    "hand_recrop",
]
LARGER = [
    *["face_landmark", "hand_landmark_full", "hand_landmark_lite", "iris_landmark", "palm_detection_full"],
    *["palm_detection_lite", "pose_detection", "pose_landmark_full", "selfie_segmentation_landscape"],
]


def picture(shape):
    """A bright figure on a darker, noisy ground."""
    y, x = np.meshgrid(np.linspace(-1, 1, shape[1]), np.linspace(-1, 1, shape[2]), indexing="ij")
    figure = (np.hypot(x * 1.3, y + 0.3) < 0.4) | (np.hypot(x, y - 1) < 0.85)
    noise = np.random.default_rng(0).random(shape)
    return (figure[None, :, :, None] * [0.6, 0.4, 0.3] + 0.1 + 0.2 * noise).astype(np.float32)


@pytest.mark.gpu_sample(name=["face_detection_short_range", "selfie_segmentation"])
@pytest.mark.parametrize("name", [*QUICK, *(pytest.param(name, marks=pytest.mark.slow) for name in LARGER)])
def test_one_of_mediapipe_s(device, name, tmp_path):
    path = published.mediapipe() / f"{name}.tflite"
    peer = LiteRT(path, xnnpack=True)
    x = picture(peer.inputs[0]["shape"])
    assert_match(*run(tmp_path, path, device, [x]), peer.run(x), tolerance=1e-4)


def test_the_one_that_litert_lacks_operators_for_is_refused_with_all_their_names(lapilli):
    message = lapilli("plan", published.mediapipe() / "face_landmark_with_attention.tflite", status=1).stderr
    assert "lacks: Landmarks2TransformMatrix, TransformTensorBilinear, TransformLandmarks;" in message


@pytest.mark.slow
def test_a_transcriber_of_music(tmp_path):
    path, seconds = published.basic_pitch(), np.arange(43844, dtype=np.float32)[None, :, None] / 22050
    chord = sum(np.sin(2 * np.pi * hertz * seconds) for hertz in [220, 277, 330]) / 4
    chord += np.random.default_rng(0).normal(0, 0.05, chord.shape)
    assert_match(
        *run(tmp_path, path, "cpu", [chord], method="serving_default"),
        LiteRT(path, xnnpack=True).run(chord),
        tolerance=1e-4,
    )


@pytest.mark.slow
def test_a_streaming_int8_model(tmp_path):
    """Noise is never the word, so this compares the score before its sigmoid. Layers magnify rounding, so
    the measure is how far LiteRT's own two sets of kernels are apart."""
    root, path = (
        schema.ModelT.InitFromPackedBuf(published.wake_word().read_bytes()),
        tmp_path / "model.tflite",
    )
    graph = root.subgraphs[0]
    graph.outputs, root.signatureDefs = graph.operators[-2].inputs, []
    path.write_bytes(packed(root, b"TFL3"))
    peers = [LiteRT(path), LiteRT(path, xnnpack=True)]
    frames = np.random.default_rng(0).integers(-128, 60, (200, 1, *peers[0].inputs[0]["shape"]), np.int8)
    reference, xnnpack = (np.array([peer.run(*frame) for frame in frames], int) for peer in peers)
    found = np.array(run(tmp_path, path, "cpu", *frames), int)
    assert abs(found - reference).mean() <= 1.5 * abs(xnnpack - reference).mean() < reference.std() / 2
