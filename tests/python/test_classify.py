"""examples/classify.c, with a trained ResNet-18 and a photograph."""

import networks
import numpy as np
import pytest
from conftest import BUILD, runner
from programs import arrays, export
from test_exec import assorted

DAISY = 985


@pytest.fixture(scope="module")
def classify():
    return runner(BUILD / "examples" / "classify")


@pytest.fixture(scope="module")
def folder():
    return networks.published("resnet18", "portable")


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    """The photograph that `networks.picture` prepares for PyTorch, as a JPEG and as a PPM."""
    from importlib import metadata

    jpeg = metadata.distribution("scikit-learn").locate_file("sklearn/datasets/images/flower.jpg")
    from PIL import Image

    image, ppm = Image.open(jpeg), tmp_path_factory.mktemp("classify") / "flower.ppm"
    ppm.write_bytes(b"P6\n# a comment\n%d %d\n255\n" % image.size + image.tobytes())
    return {"jpeg": jpeg, "ppm": ppm}


@pytest.mark.parametrize("form", ["ppm", "jpeg"])
def test_the_likeliest_classes_are_pytorchs(classify, folder, pictures, form, tmp_path):
    if form == "jpeg" and b"has no libjpeg" in classify.path.read_bytes():
        pytest.skip("the build found no libjpeg")
    (tmp_path / "labels.txt").write_text("".join(f"class {number}\n" for number in range(1000)))
    lines = classify(folder / "model.pte", pictures[form], tmp_path / "labels.txt").stdout.splitlines()
    shares, numbers, labels = zip(*(line.split(maxsplit=2) for line in lines))
    shares, numbers = [float(share.rstrip("%")) for share in shares], list(map(int, numbers))
    odds = np.exp(arrays(folder / "forward", "output")[0][0])
    assert numbers[0] == odds.argmax()
    assert shares == sorted(shares, reverse=True)
    assert labels == tuple(f"class {number}" for number in numbers)
    # The example crops before it scales, so its pixels lie a fraction of a pixel from torchvision's.
    assert shares == pytest.approx(100 * odds[numbers] / odds.sum(), abs=3)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "cannot read it"),
        (b"\x89PNG", "neither a JPEG nor a binary PPM"),
        (b"P6 2 2 65535\n", "8 bits"),
        (b"P6 99999999999 2 255\n", "from 1 to 16384"),
        (b"P6 2 2 255\n" + bytes(11), "ends early"),
    ],
)
def test_a_bad_picture_is_refused(classify, folder, tmp_path, content, cause):
    (tmp_path / "picture").write_bytes(content)
    assert cause in classify(folder / "model.pte", tmp_path / "picture", status=1).stderr


def test_a_program_that_is_no_classifier_is_refused(classify, pictures):
    assert (
        "does not take"
        in classify(export("assorted", assorted) / "model.pte", pictures["ppm"], status=1).stderr
    )
