"""`make jar`, and the JUnit tests of kotlin/test, which get their files and their truth from here."""

import re
import shutil
from pathlib import Path

import networks
import numpy as np
import onnx_files
import plantings
import published
import pytest
import spirv_faults
from harness import BUILD, ROOT, tool
from layered_model import layered
from prerequisites import missing
from programs import arrays, cached, runs
from test_opencl import POCL

pytestmark = pytest.mark.platforms

JAR = ROOT / "build/jvm/lapilli.jar"
JUNIT = Path("/usr/share/java/junit4.jar")
QUESTIONS = ["What is the capital of France? 🇫🇷", "And of Italy?"]
ODD_TEXT = "a\0b 🌋 é 日本 <|im_end|>"
MOST_TOKENS = 40


def write_truth(folder, model, questions, odd_text):
    """Lines of a name and ids, and the texts of the answers."""
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(model)
    model = AutoModelForCausalLM.from_pretrained(model, dtype=torch.float32)
    ids, messages = {"odd": tokenizer.encode(odd_text)}, []
    for turn, question in enumerate(questions):
        messages.append({"role": "user", "content": question})
        prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=True)[
            "input_ids"
        ]
        whole = model.generate(torch.tensor([prompt]), do_sample=False, max_new_tokens=MOST_TOKENS)[
            0
        ].tolist()
        assert whole[-1] == tokenizer.eos_token_id
        ids |= {f"prompt{turn}": prompt, f"answer{turn}": whole[len(prompt) : -1]}
        messages.append({"role": "assistant", "content": tokenizer.decode(ids[f"answer{turn}"])})
    for name, tokens in ids.items():
        (folder / f"{name}.ids").write_text(" ".join(map(str, tokens)))
    for turn, message in enumerate(messages):
        (folder / f"message{turn}.txt").write_text(message["content"])
    (folder / "odd.txt").write_text(odd_text)


@pytest.fixture(scope="module")
def truth(smollm2):
    return cached("kotlin-truth", write_truth, str(smollm2), QUESTIONS, ODD_TEXT)


@pytest.fixture(scope="module")
def jar():
    tool("make")("-C", ROOT, "jar")
    return JAR


def java(*words, env=None, **options):
    """The VM prints what it dislikes about native code and signal handlers, and carries on."""
    quiet = {"VK_INSTANCE_LAYERS": ""} | (env or {})
    done = tool("java")("-Xcheck:jni", *words, env=quiet, **options)
    assert not re.search("warning|fatal", done.stdout + done.stderr, re.IGNORECASE), done.stdout + done.stderr
    return done


@pytest.fixture(scope="module")
def junit(jar, lapilli, smollm2, truth, tmp_path_factory):
    if not JUNIT.exists():
        missing("JUnit 4 is not installed")
    folder = tmp_path_factory.mktemp("kotlin")
    classes, files = folder / "classes", shutil.copytree(truth, folder / "files")
    (files / "smollm2").symlink_to(smollm2)
    (files / "tiny").symlink_to(layered())
    lapilli("export", smollm2, "-o", files / "smollm2.gguf", "--quant", "q8_0")
    (files / "face.tflite").symlink_to(published.mediapipe() / "face_detection_short_range.tflite")
    model = onnx_files.parse("(float[n, 2] x) => (float[n, 2] y) { y = Relu(x) }")
    model.metadata_props.add(key="names", value="{0: 'ash', 1: '🌋'}")
    onnx_files.write(files, model)
    program = networks.published("mobilenet", "vulkan")
    (files / "mobilenet.pte").symlink_to(program / "model.pte")
    for role in ["input", "output"]:
        arrays(program / runs(program)[0], role)[0].astype(np.float32).tofile(files / f"{role}.f32")

    sources = "kotlin/test examples/android/app/src/main/kotlin/dev/lapilli/sample/logic"
    script = f"source scripts/common.sh; source scripts/kotlin.sh; compile {classes} {jar}:{JUNIT} {sources}"
    tool("bash")("-c", f"cd {ROOT}; {script}")
    tool("javac")(
        "-Xlint:all,-path",
        "-Werror",
        "-d",
        classes,
        "-cp",
        f"{jar}:{JUNIT}:{classes}",
        *ROOT.glob("kotlin/test/*.java"),
    )

    def run(name, *options, env=None):
        words = [
            *options,
            f"-Dfiles={files}",
            "-cp",
            f"{jar}:{JUNIT}:{classes}",
            "org.junit.runner.JUnitCore",
        ]
        done = java(*words, f"dev.lapilli.test.{name}", env=env, status=(0, 1))
        assert re.search(r"^OK \([1-9]", done.stdout, re.MULTILINE), done.stdout

    return run


@pytest.mark.parametrize(
    "name", sorted({path.stem for path in ROOT.glob("kotlin/test/*Test.*")} - {"DriverTest"})
)
def test_junit(junit, name):
    junit(name)


def test_drivers_in_the_vm(junit, vulkan, tmp_path):
    """The VM's watch on its handlers is off: it may look while PoCL starts, before they are put back."""
    plantings.plant(BUILD, tmp_path, "argmax", spirv_faults.wrong_constant)
    junit("DriverTest", "-XX:+AllowUserSignalHandlers", env=POCL | plantings.environment(BUILD, tmp_path))


@pytest.mark.parametrize("locale", ["C", "C.UTF-8"])
def test_the_jar_alone_answers_as_transformers_does(jar, smollm2, truth, tmp_path, locale):
    (temporary := tmp_path / "temporary").mkdir()
    words = [f"-Djava.io.tmpdir={temporary}", "-jar", shutil.copy(jar, tmp_path), smollm2, QUESTIONS[0]]
    assert java(*words, env={"LC_ALL": locale}).stdout == (truth / "message1.txt").read_text() + "\n"
    assert not list(temporary.iterdir())


@pytest.mark.parametrize("locale", ["C", "C.UTF-8"])
def test_the_jar_fails_in_one_sentence(jar, locale):
    said = java("-jar", jar, "/none/🌋.gguf", "Hi", env={"LC_ALL": locale}, status=1).stderr
    assert said.startswith("lapilli: cannot open /none/🌋.gguf") and said.count("\n") == 1
    assert "usage" in java("-jar", jar, status=2).stderr
