"""Several calls on one executor, through tests/programs/calls.c."""

import numpy as np
from harness import BUILD, runner
from programs import arrays


def make_calls(scratch, model, device, *wanted, env=None):
    """Gives, for each call `(method, inputs)` on one executor, its (nodes, outputs) or (-status, text).

    The inputs are a folder, arrays, or "-" for the outputs of the call before.
    """
    words = []
    for method, inputs in wanted:
        folder = scratch / str(len(list(scratch.iterdir())))
        folder.mkdir()
        for index, array in enumerate(inputs if isinstance(inputs, list) else []):
            np.save(folder / f"input_{index}.npy", array)
        words += [method, folder if isinstance(inputs, list) else inputs, folder]
    done = runner(BUILD / "tests" / "calls")(model, device, *words, env=env)
    lines = [line.split(" ", 1) for line in done.stdout.splitlines()]
    assert len(lines) == len(wanted), lines
    return [
        (-int(status), text) if int(status) else (int(text), arrays(folder, "output"))
        for (status, text), folder in zip(lines, words[2::3])
    ]
