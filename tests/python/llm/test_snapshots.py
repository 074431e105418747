"""Rewinding LFM2, whose convolutions go back to a snapshot: transformers' logits, for little work."""

import numpy as np
import pytest
from families import family_model

START = 400


@pytest.fixture(scope="module")
def lfm2(tmp_path_factory):
    model = family_model("lfm2")
    ids = model.ids(700)
    return model.write_gguf(tmp_path_factory.mktemp("snapshots") / "model.gguf"), ids, model.logits(ids)


def tokens_of_work(engine, lfm2, history, steps, rows):
    """Checks the logits of `rows`, and gives each step's work in units of one decoded token."""
    path, ids, expected = lfm2
    actions = [
        *history,
        "work:0",
        *(action for step in [["decode:1"], *steps] for action in [*step, "work:0"]),
    ]
    logits, work = engine.run(path, ids, *actions, length=len(ids), batch=100)
    engine.assert_close(logits, expected[rows])
    unit, *spent = np.diff(np.ravel(work))
    return np.array(spent) / unit


def test_rejected_drafts(engine, lfm2):
    """Each step feeds four tokens, and keeps two."""
    starts = range(START + 1, START + 61, 2)
    steps = [["feed:4:4", f"rewind:{start + 2}"] for start in starts]
    rows = [START, *(start + i for start in starts for i in range(4))]
    assert tokens_of_work(engine, lfm2, [f"feed:{START}:0"], steps, rows).max() < 24


def test_a_rewind_costs_in_proportion_to_its_distance(engine, lfm2):
    """Decoding takes more snapshots than are kept."""
    end, distances = 690, [1, 7, 40, 150, 400, 680]
    history = ["feed:9:0", *["feed:1:0"] * (end - 10)]
    steps = [[f"rewind:{end - distance}", "decode:1"] for distance in distances]
    work = tokens_of_work(engine, lfm2, history, steps, [end - 1, *(end - d for d in distances)])
    assert all(work < 18 + np.array(distances) / 2), work
