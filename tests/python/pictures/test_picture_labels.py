"""Lists of labels as people save them."""

import json
import shutil

import pytest
from picture_programs import classified, echo, noise

NAMES = ["rouge é", "green, pale", "blue"]


@pytest.fixture
def words(tmp_path):
    def write(text, method="three"):
        noise().save(tmp_path / "noise.ppm")
        (tmp_path / "labels").write_bytes(text.encode() if isinstance(text, str) else text)
        return [echo(), tmp_path / "noise.ppm", "--method", method, "--labels", tmp_path / "labels"]

    return write


def lines(form, start=0):
    return "".join(form.format(number, name) for number, name in enumerate(NAMES, start))


@pytest.mark.parametrize(
    "text",
    [
        "\n".join(NAMES),
        "\ufeff" + lines("{1}\r\n") + "\r\n \r\n",
        *map(lines, ["{1}\r", " {1} \t\n", '"{1}"\n', "'{1}',\n", "n0144076{} {}\n", "n0144076{}\t{}\n"]),
        *map(
            lines,
            ["{} {}\n", "{}: {}\n\n", "{},{}\n,\n", '{},"{}"\n', '"{}";"{}";;\n', "{}\tn01440764\t{}\n"],
        ),
        *[first + lines("{1}\n") for first in ["background\n", "dummy\n", "???\n", "# my classes\n"]],
        "0:__background__\n" + lines("{}:{}\n", 1),
        lines("{}. {}\n", 1),
        "id,name\n" + lines("{},{}\n"),
        "2 blue\n0 rouge é\n1 green, pale\n",
        "{" + lines("{}: '{}',\n ").rstrip(",\n ") + "}",
        repr(dict(enumerate(NAMES))),
        repr(NAMES),
        "\ufeff" + json.dumps(NAMES, indent=2),
        json.dumps(dict(reversed(list(enumerate(NAMES))))),
        json.dumps({number: ["n01440764", name] for number, name in enumerate(NAMES)}),
        json.dumps({name: number for number, name in enumerate(NAMES)}),
        json.dumps({"model_type": "vit", "id2label": dict(enumerate(NAMES))}),
        json.dumps({"categories": [{"id": number, "name": name} for number, name in enumerate(NAMES, 1)]}),
    ],
)
def test_forms(lapilli, words, text):
    assert [each["label"] for each in classified(lapilli, *words(text))[0]] == NAMES


@pytest.mark.parametrize(
    "names", [["0", "1", "2"], ["20 km/h", "30 km/h", "50 km/h"], ["[blank]", ",", "#"], ["1 euro", "a", "b"]]
)
def test_names_that_look_like_something_else(lapilli, words, names):
    assert [each["label"] for each in classified(lapilli, *words("\n".join(names)))[0]] == names


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("a\nb\nc\nd\n", "4 labels for 3 classes, from 'a' to 'd'"),
        ("a\nb\n", "2 labels for 3 classes"),
        ("a,b,c", "1 label for 3 classes"),
        ("a\n\nb\nc\n", "line 2 is empty"),
        ("0 a\n1 b\n1 c\n", "class 1 twice"),
        ("0 a\n99999999999999999999999 b\n", "more than 1000000 classes"),
        ("a\nb\nc".encode("utf-16"), "UTF-16"),
        ("a\né\nc".encode("cp1252"), "line 2 is not in UTF-8"),
        ('["a", "b", 3]', "entry 3 is no label"),
        ('["a", "b"', "JSON"),
        ('```json\n["a", "b", "c"]\n```', "Markdown"),
        ("path: data\nnames:\n  0: a\n", "YAML"),
        ('item {\n  id: 1\n  name: "a"\n}\n', "label map"),
    ],
)
def test_refusals(lapilli, words, text, cause):
    message = lapilli("classify", *words(text), "--device", "cpu", status=1).stderr
    assert cause in message and "/labels" in message


def test_imagenets_labels_for_a_network_with_a_background(lapilli, words):
    done = lapilli(
        "classify", *words("".join(f"c{n}\n" for n in range(1000)), "background"), "--device", "cpu"
    )
    assert [line.split()[1:] for line in done.stdout.splitlines()[:2]] == [["0", "background"], ["1", "c0"]]
    assert "start at class 1" in done.stderr


def test_the_config_beside_the_model_names_the_classes(lapilli, words, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"id2label": dict(enumerate(NAMES))}))
    given = [shutil.copy(echo(), tmp_path), *words("a\x1b[2J\nb\nc")[1:]]
    assert [each["label"] for each in classified(lapilli, *given[:-2])[0]] == NAMES
    assert lapilli("classify", *given, "--device", "cpu").stdout.split()[2] == "a?[2J"
