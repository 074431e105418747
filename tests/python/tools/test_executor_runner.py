"""executor_runner takes ExecuTorch's flags, and prints as ExecuTorch's does."""

import subprocess

import numpy as np
import pytest
from harness import BUILD, runner
from programs import arrays, export, mismatches
from test_exec import assorted, layer


@pytest.fixture(scope="module")
def run():
    return runner(BUILD / "bin" / "executor_runner")


@pytest.fixture(scope="module")
def folder():
    return export("assorted", assorted)


@pytest.fixture
def call(run, folder, tmp_path):
    """Runs a method on arrays, which it writes as raw files."""

    def call(method, inputs, *flags, **options):
        paths = [tmp_path / f"in{number}.bin" for number in range(len(inputs))]
        for path, array in zip(paths, inputs):
            array.tofile(path)
        where = [f"--model_path={folder}/model.pte", f"--method_name={method}"]
        return run(*where, "--inputs", ",".join(map(str, paths)), *flags, **options)

    return call


def test_by_default_the_first_method_of_model_pte_runs_on_ones(run, folder):
    done = subprocess.run([run.path], cwd=folder, capture_output=True, text=True, check=True)
    assert done.stdout == "OutputX 0: tensor(sizes=[3, 2], [1., 1., 1., 1., 1., 1.])\n"
    assert "Model executed successfully 1 time(s) in " in done.stderr


def test_ones_of_every_dtype(call):
    lines = call("dtypes", []).stdout.splitlines()
    assert lines[1::5] == [f"  {f'{one}, ' * 10}" for one in ["True", *["1"] * 5, *["1."] * 3]]


def test_the_summary_wraps_and_marks_whole_floats(call):
    values = np.float32([0, -1, 2.5, 1e6, 1e-7, np.inf, np.nan, 1 / 3, 123456, 1.000001, *range(14)])
    assert call("copy", [values]).stdout == (
        "OutputX 0: tensor(sizes=[2, 3, 4], [\n"
        "  0., -1., 2.5, 1e+06, 1e-07, inf, nan, 0.333333, 123456., 1., \n"
        "  0., 1., 2., 3., 4., 5., 6., 7., 8., 9., \n"
        "  10., 11., 12., 13., \n"
        "])\n"
    )
    assert (
        call("edges", []).stdout == "OutputX 0: tensor(sizes=[], [2.])\nOutputX 1: tensor(sizes=[3, 0], [])\n"
    )


def test_the_summary_keeps_100_elements_at_each_end(call):
    rows = ["  " + "".join(f"{i * 100}.25, " for i in range(at, at + 10)) for at in range(0, 100, 10)]
    lines = call("forward", [np.float32([*range(100), *[-1] * 10, *range(100)])]).stdout.splitlines()
    assert lines[:23] == ["OutputX 0: tensor(sizes=[3, 70], [", *rows, "  ...,", *rows, "])"]


@pytest.mark.parametrize("flag", ["--print_output=all", "-print_all_output"])
def test_all_prints_a_line_for_each_element(call, folder, flag):
    lines = call("dtypes", arrays(folder / "dtypes", "input"), flag).stdout.splitlines()
    assert len(lines) == 9 * 24
    assert [
        lines[24 * output + element] for output, element in [(0, 0), (0, 6), (2, 1), (4, 23), (6, 2), (7, 1)]
    ] == [
        "Output[0][0]: (bool) false (0x0)",
        "Output[0][6]: (bool) true  (0x1)",
        "Output[2][1]: (char) 4",
        "Output[4][23]: (int) 23",
        "Output[6][2]: (float) 8.000000",
        "Output[7][1]: (float) 4.000000",
    ]


def test_raw_files_in_and_out(call, folder, device, tmp_path):
    flags = [
        "--output-file",
        tmp_path / "out",
        "-print_output",
        "none",
        "--num_executions=3",
        "--cpu_threads=2",
    ]
    done = call("dtypes", arrays(folder / "dtypes", "input"), *flags, "--device", device)
    call("dtypes", [], "--device", device, "--strict", status=int(device != "cpu"))  # float64 is the CPU's
    assert done.stdout == ""
    assert "3 time(s)" in done.stderr
    assert f"device: {device}" in done.stderr
    for number, expected in enumerate(arrays(folder / "dtypes", "output")):
        assert (tmp_path / f"out-{number}.bin").read_bytes() == expected.tobytes()


def test_raw_files_are_in_dim_order(call, folder, tmp_path):
    (x,) = arrays(folder / "last", "input")
    call("last", [x.transpose(0, 2, 3, 1)], "--output_file", tmp_path / "out")
    (expected,) = arrays(folder / "last", "output")
    assert (tmp_path / "out-0.bin").read_bytes() == expected.transpose(0, 2, 3, 1).tobytes()


def test_a_data_file(run, tmp_path):
    folder = export("external-layer", layer, backend={"external_constants": True})
    arrays(folder / "forward", "input")[0].tofile(tmp_path / "x")
    files = ["--model_path", folder / "model.pte", "--data_path", *folder.glob("*.ptd")]
    run(*files, "--inputs", tmp_path / "x", "--output_file", tmp_path / "y")
    output = np.fromfile(tmp_path / "y-0.bin", np.float32).reshape(2, 6)
    assert mismatches([output], arrays(folder / "forward", "output")) == []


@pytest.mark.parametrize(
    ("sizes", "flags", "cause"),
    [
        ([23], [], "in0.bin is too short: its input is float32[2, 3, 4], which takes 96 bytes"),
        ([25], [], "in0.bin is too long"),
        ([24, 24], [], "--inputs names 2 files, and copy takes 1"),
        ([], ["--inputs=/nonexistent"], "cannot open /nonexistent"),
        ([], ["--model_path=/nonexistent"], "cannot open /nonexistent"),
        ([], ["--output_file=/nonexistent/out"], "its folder does not exist"),
        ([], ["--method_name=paste"], "no method 'paste'"),
        ([], ["--print_output=some"], "none, summary or all"),
        ([], ["--num_executions=-1"], "uint32"),
        ([], ["--server_mode"], "not supported"),
        ([], ["--model"], "unknown command line flag 'model'"),
    ],
)
def test_a_failure_is_one_sentence(call, sizes, flags, cause):
    done = call("copy", [np.zeros(size, np.float32) for size in sizes], *flags, status=1)
    assert done.stdout == ""
    assert done.stderr.count("\n") == 1
    assert cause in done.stderr


def test_flags_without_effect_are_taken(call):
    flags = ["--etdump_path=x", "--bundleio_rtol=0.1", "--bundleio_atol", "0.1", "--noserver_mode"]
    assert call("edges", [], *flags).stdout.startswith("OutputX 0: ")


def test_help_gives_the_defaults(run):
    assert '--model_path (string, now "model.pte")' in run("--help").stdout
