"""Two sequences in one graph and one paged cache, against what transformers gives for each alone."""

import functools

import numpy as np
import pytest

pytest.importorskip("gguf")
from families import family_model
from tiny_models import tiny_model

# The sequence of each token, batch by batch: mixed prompts, decoding in either order, and a prompt's chunk
# beside a decoded token.
BATCHES = ["0000000001111", "01", "10", "01", "1111111110", "10"]


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    @functools.cache
    def write(name):
        model = tiny_model() if name == "llama" else family_model(name)
        return model, model.write_hugging_face(tmp_path_factory.mktemp(name) / "model")

    return write


@pytest.mark.parametrize("name", ["llama", "gemma3"])
@pytest.mark.gpu_sample(name=["llama"])
def test_each_sequence_gets_the_logits_that_it_has_alone(program, engine, written, name, tmp_path):
    """Gemma's sliding window is shorter than the sequences."""
    model, path = written(name)
    order = "".join(BATCHES)
    ids = model.ids(len(order))
    expected = np.empty((len(ids), model.logits(ids[:1]).shape[1]), np.float32)
    for sequence in "01":
        own = [i for i, name in enumerate(order) if name == sequence]
        expected[own] = model.logits([ids[i] for i in own])

    tokens = iter(ids)
    batches = [",".join(f"{sequence}:{next(tokens)}" for sequence in batch) for batch in BATCHES]
    program("sequences")(path, engine.device, engine.kernels, tmp_path / "logits", *batches)
    engine.assert_close(np.fromfile(tmp_path / "logits", np.float32), expected)


def test_a_recurrent_layer_refuses_several_sequences(program, written, tmp_path):
    done = program("sequences")(
        written("lfm2")[1], "cpu", "default", tmp_path / "logits", "0:1,1:2", status=1
    )
    assert "needs the tokens of one sequence" in done.stderr
