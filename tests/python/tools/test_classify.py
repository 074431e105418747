"""examples/classify.c, with a trained ResNet-18 and a photograph."""

import networks
import numpy as np
import pytest
from harness import BUILD, runner
from PIL import Image
from programs import Method, arrays, export, module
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
    image, ppm = Image.open(jpeg), tmp_path_factory.mktemp("classify") / "flower.ppm"
    ppm.write_bytes(b"P6\n# a comment\n%d %d\n255\n" % image.size + image.tobytes())
    return {"jpeg": jpeg, "ppm": ppm}


@pytest.mark.parametrize("form", ["ppm", "jpeg"])
def test_the_likeliest_classes_are_pytorchs(classify, folder, pictures, form, tmp_path):
    (tmp_path / "labels.txt").write_text("".join(f"class {number}\n" for number in range(1000)))
    lines = classify(folder / "model.pte", pictures[form], tmp_path / "labels.txt").stdout.splitlines()
    shares, numbers, labels = zip(*(line.split(maxsplit=2) for line in lines))
    shares, numbers = [float(share.rstrip("%")) for share in shares], list(map(int, numbers))
    odds = np.exp(arrays(folder / "forward", "output")[0][0])
    assert numbers[0] == odds.argmax()
    assert shares == sorted(shares, reverse=True)
    assert labels == tuple(f"class {number}" for number in numbers)
    # The example rounds pixels to bytes, as Pillow does, and `networks.picture` does not.
    assert shares == pytest.approx(100 * odds[numbers] / odds.sum(), abs=3)


def test_a_bad_picture_is_refused(classify, folder, tmp_path):
    (tmp_path / "picture").write_bytes(b"P6 2 2 255\n" + bytes(11))
    assert "ends early" in classify(folder / "model.pte", tmp_path / "picture", status=1).stderr


def test_a_program_that_is_no_classifier_is_refused(classify, pictures):
    assert (
        "does not take"
        in classify(export("assorted", assorted) / "model.pte", pictures["ppm"], status=1).stderr
    )


def patches():
    """Its 48 classes are the channels of a 4 by 4 grid. It has a fixed size, and a softmax of its own."""
    import torch

    def forward(x):
        return torch.nn.functional.avg_pool2d(x, 64).flatten(1).softmax(1)

    return module(forward), (torch.randn(1, 3, 256, 256),)


def areas():
    """Its logits are the channels' sums, in units of 224 by 224 pixels."""
    import torch

    sizes = {axis: torch.export.Dim(f"size{axis}", min=8, max=1024) for axis in [2, 3]}
    return Method(module(lambda x: x.sum((2, 3)) / 224**2), (torch.randn(1, 3, 16, 24),), ((sizes,),))


def shares_of(done):
    return {int(line.split()[1]): float(line.split("%")[0]) for line in done.stdout.splitlines()}


@pytest.fixture
def orange(tmp_path):
    """A picture of one colour, and its channels as torchvision gives them to a network."""
    Image.new("RGB", (40, 30), (200, 120, 90)).save(tmp_path / "orange.ppm")
    return tmp_path / "orange.ppm", (np.array([200, 120, 90]) / 255 - [0.485, 0.456, 0.406]) / [
        0.229,
        0.224,
        0.225,
    ]


@pytest.mark.parametrize(("words", "side"), [([], 224), (["--side", 300], 300)])
def test_a_dynamic_program_runs_at_the_size_of_its_training(classify, orange, words, side):
    odds = np.exp(orange[1] * (side / 224) ** 2)
    done = classify(*words, export("areas", areas) / "model.pte", orange[0])
    assert shares_of(done) == pytest.approx(dict(enumerate(100 * odds / odds.sum())), abs=0.1)
    assert ("ran at 224" in done.stderr) == (not words)


def test_a_fixed_size_and_a_softmax_of_the_programs_own(classify, orange):
    program, odds = export("patches", patches) / "model.pte", np.exp(orange[1])
    done = classify(program, orange[0])
    assert list(shares_of(done).values()) == pytest.approx([100 * odds[0] / odds.sum() / 16] * 5, abs=0.1)
    assert not done.stderr
    assert "must have the shape" in classify("--side", 224, program, orange[0], status=1).stderr


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("rouge é\ngreen\nblue", None),
        ("\ufeffrouge é\r\ngreen\r\nblue\r\n\r\n", None),
        ("rouge é\rgreen\rblue\r", None),
        ("\ufeffbackground\nrouge é\ngreen\nblue\n", None),
        ("dummy\nrouge é\ngreen\nblue\n \n", None),
        ("rouge é\ngreen\nblue\nblack\n", "4 labels for 3 classes"),
        ("rouge é\n\ngreen\nblue\n", "line 2 is empty"),
        ("rouge é\ngreen\n\n", "2 labels for 3 classes"),
        ("r\0\n\0g\0\n\0b\0", "UTF-16"),
        ("", "empty"),
    ],
)
def test_labels(classify, orange, tmp_path, text, problem):
    (labels := tmp_path / "labels.txt").write_bytes(text.encode())
    done = classify(export("areas", areas) / "model.pte", orange[0], labels, status=1 if problem else 0)
    names = [line.split(maxsplit=2)[2] for line in done.stdout.split("\n")[:-1]]
    assert names == ([] if problem else ["rouge é", "green", "blue"]) and (problem or "") in done.stderr
