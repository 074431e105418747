"""Delegates that crash, hang, lie or are none, and bad options."""

import json
import os

import npu
import npu_models as models
import pytest
from programs import files


@pytest.fixture
def run(lapilli, tmp_path):
    folder = models.per_tensor_mobilenet()
    words = ["exec", folder / "model.pte", "-i", *files(folder / "forward", "input"), "-o", tmp_path]
    return lambda device, *options, status=1: lapilli(*words, "--device", device, *options, status=status)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("crash=start", "crashed with signal 11 while starting"),
        ("crash=ask", "crashed with signal 11 while choosing its operators"),
        ("crash=compile", "crashed with signal 11 while compiling"),
        ("crash=run", "crashed with signal 11 while running"),
        ("exit=compile", "exited with status 7 while compiling"),
        ("hang=start,timeout=1", "gave no answer for 1 s while starting"),
        (
            "fail=start",
            "did not start, so it has no device or refuses an option; its last words: no such device",
        ),
        ("fail=ask", "failed on the model"),
        ("fail=compile", "failed to compile operators that it had accepted; its last words: out of SRAM"),
        ("fail=run", "failed in a run"),
    ],
)
def test_a_failure_is_an_error(run, fault, message):
    assert message in run(npu.faulty(fault)).stderr


@pytest.mark.parametrize(
    ("fault", "message"), [("idle=1", "one number for all"), ("shift=30", "wrong results")]
)
def test_the_self_check_catches_a_false_success(run, tmp_path, fault, message):
    error = run(npu.faulty(fault)).stderr
    assert "failed the self-check" in error and message in error
    assert not list(tmp_path.glob("*.npy"))
    run(npu.faulty(fault), "--no-self-check", status=0)


def test_verify_counts_steps_and_saves_a_case(lapilli, tmp_path):
    model, cases = models.per_tensor_mobilenet() / "model.pte", tmp_path / "cases"

    def verify(subject, fault, *options, status):
        words = ["verify", subject, "--device", npu.faulty(fault), "-r", 1, "--json", *options]
        return json.loads(lapilli(*words, status=status).stdout)

    first = verify(model, "shift=3", "--filter", "npu_add", "--save", cases, status=3)["first_mismatch"]
    assert (first["found_by"], first["kernel"]) == ("operator", "npu_add") and first["steps"] in [3, 4]
    assert verify(cases, "shift=3", status=3)["first_mismatch"]["kernel"] == "npu_add"
    assert verify(cases, "shift=0", "--strict", status=0)["ok"]
    assert verify(cases, "shift=3,slack=4", status=0)["passes"][0]["operator_steps"] in [3, 4]


def test_what_a_delegate_prints_is_hidden_unless_asked_for(run):
    quiet, loud = (run(npu.faulty(f"chatter=1,messages={each}"), status=0) for each in ["hide", "show"])
    assert "chatter" not in quiet.stdout + quiet.stderr + loud.stdout
    assert "chatter at run" in loud.stderr


@pytest.mark.parametrize(
    ("device", "message"),
    [
        ("npu:/no/such.so", "the delegate /no/such.so cannot be loaded"),
        (f"npu:{__file__}", "cannot be loaded"),
        ("npu:libm.so.6", "it lacks tflite_plugin_create_delegate"),
        ("npu:libm.so.6,codes=int4", "codes is int8 or uint8, not 'int4'"),
        ("npu:libm.so.6,timeout=soon", "timeout is a number from 1"),
        ("npu:libm.so.6,without=lstm", "has no operator 'lstm'; choose from add, "),
    ],
)
def test_a_bad_device(run, device, message):
    assert message in run(device, status=(1, 2)).stderr


def test_other_options_are_the_delegate_s(run):
    assert "its last words: it has no options" in run(f"npu:{npu.xnnpack()},colour=red").stderr


def test_devices_lists_a_library_of_teflon_s_name_that_starts(lapilli, tmp_path):
    def npus():
        path = os.pathsep.join([str(tmp_path), os.environ.get("LD_LIBRARY_PATH", "")])
        listed = json.loads(lapilli("devices", "--json", env={"LD_LIBRARY_PATH": path}).stdout)
        return [device["id"] for device in listed if device["kind"] == "npu"]

    (tmp_path / "libteflon.so").symlink_to(npu.library("faulty.c", "-ldl"))  # without options, it crashes
    assert "npu:libteflon.so" not in npus()
    (tmp_path / "libteflon.so").unlink()
    (tmp_path / "libteflon.so").symlink_to(npu.xnnpack())
    assert npus() == ["npu:libteflon.so"]
