"""MediaPipe's trained models, against LiteRT."""

import numpy as np
import published
import pytest
from litert import LiteRT, assert_match, run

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
def test_a_model(device, name, tmp_path):
    path = published.mediapipe() / f"{name}.tflite"
    peer = LiteRT(path, xnnpack=True)
    x = picture(peer.inputs[0]["shape"])
    assert_match(*run(tmp_path, path, device, [x]), peer.run(x), tolerance=1e-4)


def test_the_one_that_litert_lacks_operators_for_is_refused_with_all_their_names(lapilli):
    message = lapilli("plan", published.mediapipe() / "face_landmark_with_attention.tflite", status=1).stderr
    assert "lacks: Landmarks2TransformMatrix, TransformTensorBilinear, TransformLandmarks;" in message
