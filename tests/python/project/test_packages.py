"""What is installed or packaged generates text, away from the checkout."""

import json
import os
import platform
import re
import shlex
import shutil
import sys
import sysconfig
from pathlib import Path

import pytest
from harness import BUILD, ROOT, runner, tool
from prerequisites import missing
from programs import cached
from unpacked_programs import unpacked

pytestmark = pytest.mark.slow  # a library with sanitizers is not for packages

PROMPT = "Lapilli fall"
EXAMPLE = ROOT / "examples/generate.c"


def write_model(folder):
    from tiny_models import reference_greedy, tiny_model
    from tokenizers import Tokenizer

    model = tiny_model(vocab_size=259)
    tokenizer = Tokenizer.from_file(str(model.write_hugging_face(folder) / "tokenizer.json"))
    text = tokenizer.decode(reference_greedy(model.reference, tokenizer.encode(PROMPT).ids, 32))
    (folder / "expected.json").write_text(json.dumps(text))


@pytest.fixture(scope="module")
def model():
    return cached("packaged", write_model)


@pytest.fixture(scope="module")
def expected(model):
    return json.loads((model / "expected.json").read_text())


@pytest.fixture(autouse=True)
def away(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for name in ["PYTHONPATH", "LAPILLI_LIBRARY_DIR"]:
        monkeypatch.delenv(name, raising=False)


def generated(program, model, *before):
    words = ["run", model, "-p", PROMPT, "-n", 32, "--temp", 0, "--device", "cpu", "--json"]
    return json.loads(runner(program)(*before, *words).stdout)["text"]


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """It is moved after the installation, and its name has a space."""
    first = tmp_path_factory.mktemp("installed") / "first"
    tool("cmake")("--install", BUILD, "--prefix", first)
    return first.rename(first.with_name("moved here"))


def library_folder(prefix):
    return next(prefix.rglob("liblapilli.a")).parent


def assert_exports_the_api(library):
    symbols = tool("readelf")("--wide", "--dyn-syms", library).stdout
    exported = set(re.findall(r"(?:GLOBAL|WEAK) +DEFAULT +\d+ (\w+)", symbols))
    headers = "".join(path.read_text() for path in (ROOT / "include/lapilli").glob("*.h"))
    assert exported == set(re.findall(r"^LAP_API [^(;]*\b(lap_\w+)\(", headers, re.MULTILINE))


def test_the_shared_library_exports_the_api_and_nothing_else(prefix):
    assert_exports_the_api(library_folder(prefix) / "liblapilli.so")


def test_nothing_installed_names_where_it_was_built(prefix):
    for path in [*prefix.rglob("*.pc"), *prefix.rglob("*.cmake")]:
        assert not any(str(place) in path.read_text() for place in [ROOT, BUILD, prefix.parent])
    assert {"lapilli", "llama_main", "executor_runner"} == set(os.listdir(prefix / "bin"))


def test_the_delegate_is_installed_on_request(prefix, tmp_path):
    if not (BUILD / "lib/liblapilli_executorch.so").exists():
        missing("the delegate was not built")
    tool("cmake")("--install", BUILD, "--prefix", tmp_path, "--component", "executorch")
    assert {path.name for path in tmp_path.glob("*/*")} == {
        "liblapilli_executorch.so",
        "lapilli_executorch.h",
    }
    assert not list(prefix.rglob("*lapilli_executorch*"))


def compile_with_pkg_config(prefix, static, compiler="cc"):
    folder = library_folder(prefix)
    words = ["--cflags", "--libs", "lapilli", *["--static"] * static]
    flags = tool("pkg-config")(*words, env={"PKG_CONFIG_PATH": str(folder / "pkgconfig")}).stdout
    link = ["-l:liblapilli.a", "-Wl,--as-needed"] if static else [f"-Wl,-rpath,{folder}"]
    tool(compiler)(EXAMPLE, *link, *shlex.split(flags), "-o", "generate")
    return Path("generate").resolve()


def is_static(program):
    return "liblapilli.so" not in tool("readelf")("--dynamic", program).stdout


@pytest.mark.parametrize("static", [False, True])
def test_a_program_built_with_pkg_config(prefix, model, expected, static):
    program = compile_with_pkg_config(prefix, static)
    assert runner(program)(model, PROMPT).stdout == expected and is_static(program) == static


def test_programs_built_with_find_package(prefix, model, expected, tmp_path):
    shutil.copy(EXAMPLE, tmp_path)
    (tmp_path / "CMakeLists.txt").write_text("""
        cmake_minimum_required(VERSION 3.16)
        project(user C)
        find_package(lapilli 0.1 REQUIRED)
        foreach(kind lapilli static)
          add_executable(with_${kind} generate.c)
          target_link_libraries(with_${kind} lapilli::${kind})
        endforeach()
    """)
    tool("cmake")("-G", "Ninja", "-B", "out", f"-DCMAKE_PREFIX_PATH={prefix}")
    tool("cmake")("--build", "out")
    for name in ["with_lapilli", "with_static"]:
        assert runner(tmp_path / "out" / name)(model, PROMPT).stdout == expected
        assert is_static(tmp_path / "out" / name) == (name == "with_static")


def commands_of(lapilli):
    return re.findall(r"^  ([a-z]+) ", lapilli("--help").stdout, re.MULTILINE)


def test_the_man_page_has_all_the_help(prefix, lapilli):
    page = prefix / "share/man/man1/lapilli.1"
    done = tool("groff")("-man", "-ww", "-Tascii", "-P-cbou", "-rLL=999n", page)
    assert not done.stderr and page.read_text().count(".TP") > 100
    for command in commands_of(lapilli):
        words = lapilli(command, "--help").stdout.split()[1:]
        assert " ".join(words) in " ".join(done.stdout.split())


# zsh completes only in a terminal, so there the two functions that show candidates are replaced.
SHELLS = {
    "bash": """source "$SHARE/bash-completion/completions/lapilli"
        read -ra COMP_WORDS <<<"${LINE}_"; COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
        COMP_WORDS[-1]=${COMP_WORDS[-1]%_}; _lapilli lapilli "${COMP_WORDS[-1]}"
        ((${#COMPREPLY[@]})) && printf '%s\\n' "${COMPREPLY[@]}" || compgen -f -- "${COMP_WORDS[-1]}" """,
    "zsh": """fpath=("$SHARE/zsh/site-functions"); autoload _lapilli
        _describe() { print -l -- ${(M)${(P)2}:#$words[-1]*} }; _files() { print -l $words[-1]* }
        words=("${(@s/ /)LINE}"); CURRENT=$#words; _lapilli""",
    "fish": 'source "$SHARE/fish/vendor_completions.d/lapilli.fish"; complete -C "$LINE"',
}


@pytest.mark.parametrize("shell", SHELLS)
def test_completion(prefix, lapilli, shell, tmp_path):
    program, libraries = unpacked(shell) if shell == "fish" else (tool(shell).path, {})

    def complete(line):
        env = {"SHARE": str(prefix / "share"), "LINE": line, "PATH": f"{prefix}/bin:{os.environ['PATH']}"}
        quiet = ["--no-config"] if shell == "fish" else []
        done = runner(program)(*quiet, "-c", SHELLS[shell], env=env | libraries)
        return set(re.findall(r"^[^:\t\n]+", done.stdout, re.M))

    (tmp_path / "model.gguf").touch()
    assert complete("lapilli ") == set(commands_of(lapilli))
    assert complete("lapilli serve model.gguf --top") == {"--top-k", "--top-p"}
    assert complete("lapilli run --kv-cache f") == {"f16", "f32"}
    assert complete("lapilli run --device ") == {"auto", "cpu", "vulkan", "opencl", "npu", "plugin"}
    assert complete("lapilli run --json mod") == {"model.gguf"}


def unpack_deb(build, folder):
    """The package's fields, and its /usr."""
    dpkg = tool("dpkg-deb")
    tool("cpack")("--config", build / "CPackConfig.cmake", "-B", folder)
    (package,) = folder.glob("lapilli_*.deb")
    dpkg("--extract", package, folder / "root")
    usr = folder / "root/usr"
    for path in ["man/man1/lapilli.1.gz", "zsh/vendor-completions/_lapilli", "doc/lapilli/copyright"]:
        assert (usr / "share" / path).is_file()
    return dict(re.findall(r"^([\w-]+): (.*)", dpkg("--field", package).stdout, re.MULTILINE)), usr


def test_the_deb(model, expected, tmp_path):
    tool("dpkg-shlibdeps")
    fields, usr = unpack_deb(BUILD, tmp_path)
    assert fields["Architecture"] == tool("dpkg")("--print-architecture").stdout.strip()
    assert all(name in fields["Depends"] for name in ["libc6 (>=", "libpcre2-8-0", "libutf8proc"])
    assert "libevent" in fields["Recommends"] and "libevent" not in fields["Depends"]
    assert generated(usr / "bin/lapilli", model) == expected


@pytest.mark.full
def test_the_deb_for_arm64(model, expected, tmp_path):
    if platform.machine() != "x86_64":
        pytest.skip("the native package is the one for arm64")
    tool("aarch64-linux-gnu-gcc")
    qemu, system, build = tool("qemu-aarch64"), ["-L", "/usr/aarch64-linux-gnu"], BUILD / "linux-arm64"
    tool("cmake")("-S", ROOT, "--preset", "linux-arm64", "-B", build)
    tool("cmake")("--build", build, timeout=3600)
    fields, usr = unpack_deb(build, tmp_path)
    assert fields["Architecture"] == "arm64" and re.fullmatch(r"libc6 \(>= 2\.\d+\)", fields["Depends"])
    runner(ROOT / "scripts/standalone.sh")(usr / "bin/lapilli")
    assert generated(qemu.path, model, *system, usr / "bin/lapilli") == expected
    assert_exports_the_api(library_folder(usr) / "liblapilli.so")
    for static in [False, True]:
        program = compile_with_pkg_config(usr, static, "aarch64-linux-gnu-gcc")
        assert qemu(*system, program, model, PROMPT).stdout == expected
    # The optional parts are compiled in, and ask for their libraries, which this system lacks.
    assert "needs libevent" in qemu(*system, usr / "bin/lapilli", "serve", model, status=1).stderr
    assert all(name in (usr / "bin/lapilli").read_bytes() for name in [b"libcurl.so.4", b"libedit.so.2"])


GENERATE = f"""
import importlib.resources, json, sys, lapilli
assert lapilli.__file__.startswith(sys.prefix) and (importlib.resources.files(lapilli) / "py.typed").is_file()
with lapilli.Model(sys.argv[1], device="cpu") as model:
    print(json.dumps("".join(model.generate({PROMPT!r}, max_tokens=32, temperature=0))))
"""


def new_python(folder):
    runner(sys.executable)("-m", "venv", folder)
    return runner(folder / "bin/python")


def add_executorch(folder):
    """Lends it the tests' packages, which saves gigabytes."""
    (site,) = folder.glob("lib/*/site-packages")
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))


def assert_generates(python, model, expected):
    assert json.loads(python("-c", GENERATE, model).stdout) == expected
    assert generated(python.path.with_name("lapilli"), model) == expected


def assert_delegates(python, cache):
    """Runs the manual's example."""
    example = re.search(r"```python\n(.*?)```", (ROOT / "docs/delegate.md").read_text(), re.DOTALL)[1]
    assert python("-c", example, env={"LAPILLI_CACHE": str(cache)}).stdout.split()[-1] == "True"
    assert b"LapilliBackend" in Path("model.pte").read_bytes()


@pytest.mark.full
def test_the_wheel_and_executorch_installed_after_it(model, expected, tmp_path):
    python, build = new_python(tmp_path / "venv"), f"--config-settings=build-dir={BUILD}-wheel"
    python("-m", "pip", "wheel", "--no-deps", build, ROOT, timeout=3600)
    (wheel,) = tmp_path.glob("lapilli-*-py3-none-linux_*.whl")
    python("-m", "pip", "install", wheel)
    assert_generates(python, model, expected)
    add_executorch(tmp_path / "venv")
    assert_delegates(python, tmp_path / "cache")
    assert len(list(tmp_path.glob("cache/delegate-*.so"))) == 1


@pytest.mark.full
def test_a_git_url_with_executorch_installed_before(model, expected, tmp_path):
    """It installs the last commit."""
    python, build = new_python(tmp_path / "venv"), "--config-settings=build-dir=build"
    add_executorch(tmp_path / "venv")
    if not (ROOT / ".git").exists():
        pytest.skip("this is an archive, and no git repository")
    commit = tool("git")("-C", ROOT, "rev-parse", "HEAD").stdout.strip()
    python(
        "-m",
        "pip",
        "install",
        build,
        f"lapilli[executorch] @ git+file://localhost{ROOT}@{commit}",
        timeout=3600,
    )
    assert_generates(python, model, expected)
    assert_delegates(python, tmp_path / "cache")
    assert not list(tmp_path.glob("cache/delegate-*.so"))
