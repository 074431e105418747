"""The host sampler against transformers' logits processors."""

import numpy as np
import pytest
import torch
from transformers.generation import logits_process

OFF = {"penalty": 0, "window": 0, "temperature": 1, "top_k": 0, "top_p": 0, "min_p": 0}


@pytest.fixture
def sample(program, tmp_path):
    def run(logits, history=(), draws=1, status=0, **options):
        """Gives the tokens drawn and every token's probability, or the message of a failure."""
        np.array(logits, np.float32).tofile(tmp_path / "logits")
        done = program("sample")(
            tmp_path / "logits", draws, *(OFF | options).values(), *history, status=status
        )
        if status:
            return done.stderr
        drawn, kept, weights = (np.array(line.split(), float) for line in done.stdout.splitlines())
        probabilities = np.zeros(len(logits))
        probabilities[kept.astype(int)] = weights / weights.sum()
        return drawn.astype(int), probabilities

    return run


def expected_probabilities(logits, history, penalty, window, temperature, top_k, top_p, min_p):
    processors = [
        (logits_process.RepetitionPenaltyLogitsProcessor, float(penalty)),
        (logits_process.TemperatureLogitsWarper, float(temperature)),
        (logits_process.TopKLogitsWarper, top_k),
        (logits_process.TopPLogitsWarper, top_p),
        (logits_process.MinPLogitsWarper, min_p),
    ]
    scores, seen = torch.tensor(logits).double()[None], torch.tensor([history[-window:]])
    for processor, value in processors:
        if value:
            scores = processor(value)(seen, scores)
    return scores[0].softmax(0).numpy()


@pytest.mark.parametrize("vocabulary", [37, 128256])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"temperature": 0.6},
        {"top_k": 1},
        {"top_k": 40},
        {"top_k": 5000, "temperature": 2},
        {"top_k": 3, "temperature": 1e30},
        {"top_p": 0.9},
        {"top_p": 1e-6},
        {"top_p": 1, "temperature": 3},
        {"min_p": 0.05, "temperature": 1.5},
        {"min_p": 1},
        {"penalty": 1.3},
        {"penalty": 0.7, "window": 4},
        {"penalty": 1.1, "window": 64, "temperature": 0.8, "top_k": 40, "top_p": 0.95, "min_p": 0.02},
    ],
    ids=str,
)
def test_kept_tokens_and_their_probabilities(sample, vocabulary, options):
    logits = np.random.default_rng(vocabulary).normal(0, 3, vocabulary).astype(np.float32)
    logits[5] = -np.inf
    order = np.argsort(-logits).tolist()
    history = [order[0], order[2], order[0], order[-2], order[1], order[1], order[-3]]
    expected = expected_probabilities(logits, history, **OFF | options)
    _, probabilities = sample(logits, history, **options)
    assert np.array_equal(probabilities > 0, expected > 0)
    np.testing.assert_allclose(probabilities, expected, rtol=1e-4)


@pytest.mark.parametrize("logits", [np.arange(5000) / 100, np.arange(5000) // 700, np.zeros(5000)])
def test_top_k_with_rising_and_equal_logits(sample, logits):
    expected = expected_probabilities(logits, [0], **OFF | {"top_k": 10})
    np.testing.assert_allclose(sample(logits, top_k=10)[1], expected, rtol=1e-4)


def test_draws_follow_the_probabilities(sample):
    draws = 100_000
    drawn, probabilities = sample([0.5, 2, -9, 1, -1, 1.5], draws=draws, top_k=5)
    counts = np.bincount(drawn, minlength=6)
    assert counts[2] == 0
    assert np.all(abs(counts - draws * probabilities) <= 4 * np.sqrt(draws * probabilities))


def test_without_a_temperature_the_largest_logit_wins_after_the_penalty(sample):
    assert sample([3, 2, 2, 1], [0], temperature=0, penalty=2)[0] == [1]


def test_a_tiny_temperature_is_greedy(sample):
    assert set(sample([1, 3, 2], draws=50, temperature=1e-44, top_p=0.9, min_p=0.1)[0]) == {1}


@pytest.mark.parametrize("logits", [[np.nan, 1, 2], [2, 1, np.nan], [1, np.inf, 2], [-np.inf] * 3])
@pytest.mark.parametrize("temperature", [0, 1])
def test_logits_that_are_no_numbers_are_refused(sample, logits, temperature):
    assert "logits are NaN or infinite" in sample(logits, temperature=temperature, status=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"temperature": -1}, "the temperature must be a finite number from 0 up, not -1"),
        ({"temperature": "nan"}, "the temperature must be"),
        ({"penalty": "inf"}, "the repetition penalty must be"),
        ({"window": -1}, "the repetition window must be"),
        ({"top_k": -1}, "top-k must be"),
        ({"top_p": 1.5}, "top-p must be from 0 to 1, not 1.5"),
        ({"min_p": -0.1}, "min-p must be from 0 to 1"),
    ],
)
def test_options_out_of_range_are_refused(sample, options, message):
    assert message in sample([1, 2], status=1, **options)
