"""Programs that cannot run are refused with the cause, and damaged ones crash nothing."""

import pte_programs
import pytest
from pte_programs import EXPORTS, edited, stateful

AGAIN = "export it again with executorch"


@pytest.fixture
def refusal(lapilli):
    return lambda model, *options: (
        lapilli("plan", model, "--device", "cpu", *options, status=1, timeout=120).stderr
    )


def test_every_missing_operator_is_named(refusal):
    """ExecuTorch's issue 4035 is a load that fails with no more than the code 20."""
    message = refusal(edited(EXPORTS["numbers"](), pte_programs.rename_operators))
    assert "lacks: studio::effect_0, studio::effect_1, studio::effect_2" in message and AGAIN in message


def test_a_delegate_that_cannot_be_lifted_is_named(refusal):
    message = refusal(edited(EXPORTS["layouts"](), pte_programs.add_foreign_delegate))
    assert "QnnBackend" in message and "XnnpackPartitioner()" in message


def test_an_unsupported_dtype_is_named(refusal):
    message = refusal(edited(EXPORTS["layouts"](), pte_programs.make_complex))
    assert "complex64" in message and AGAIN in message


@pytest.mark.parametrize("edit", [pte_programs.make_empty_loop, pte_programs.make_growing_loop])
def test_an_endless_loop_is_refused(refusal, edit):
    assert "loops" in refusal(edited(EXPORTS["constant_work"](), edit))


def test_another_version_of_the_format_is_named(refusal, tmp_path):
    content = (EXPORTS["layouts"]() / "model.pte").read_bytes()
    (tmp_path / "model.pte").write_bytes(content.replace(b"ET12", b"ET13", 1))
    message = refusal(tmp_path / "model.pte")
    assert "the format ET13" in message and AGAIN in message


def test_data_files_must_be_the_right_ones(refusal, tmp_path):
    folder = EXPORTS["external"]()
    model, [data] = folder / "model.pte", folder.glob("*.ptd")
    assert "in a data file; give the .ptd files" in refusal(model)
    assert "is given twice" in refusal(model, "--data", data, "--data", data)
    assert "not an ExecuTorch data file" in refusal(model, "--data", model)
    other = tmp_path / "other.ptd"
    other.write_bytes(data.read_bytes().replace(b"\6\0\0\0\4\0\0\0", b"\6\0\0\0\2\0\0\0"))
    assert "'weight' has another dtype or shape" in refusal(model, "--data", other)
    for size in [20, 100, data.stat().st_size - 1]:
        other.write_bytes(data.read_bytes()[:size])
        assert "truncated" in refusal(model, "--data", other)


@pytest.mark.parametrize("name", ["layouts", "vulkan", "xnnpack"])
def test_a_truncated_program_is_refused(refusal, tmp_path, name):
    content = (EXPORTS[name]() / "model.pte").read_bytes()
    for size in [8, 20, 40, *range(100, len(content), len(content) // 8), len(content) - 1]:
        (tmp_path / "model.pte").write_bytes(content[:size])
        assert "truncated" in refusal(tmp_path / "model.pte"), size


def test_mutated_programs_crash_nothing(program, tmp_path):
    folders = [export() for name, export in EXPORTS.items() if name != "external"] + [
        stateful(True, True, True)
    ]
    seeds = [folder / "model.pte" for folder in folders]
    done = program("fuzz_pte")("-runs=1000", *seeds, env={"TMPDIR": str(tmp_path)})
    assert done.stdout == f"{len(seeds) * 1001} inputs\n"


def test_mutated_data_files_crash_nothing(program):
    assert program("fuzz_ptd")("-runs=20000", *EXPORTS["external"]().glob("*.ptd")).stdout == "20001 inputs\n"
