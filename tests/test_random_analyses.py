"""A quick run of `random_analyses.py`."""

import pytest

from random_analyses import random_case, run

# Many studies at extreme sizes can take seconds each, so the quick run keeps to one or two.
SEEDS = [seed for seed in range(260) if len(random_case(seed).historical) <= 2]


@pytest.mark.parametrize("part", range(4))
@pytest.mark.slow
def test_random_analyses_are_sound(part):
    outcomes = [run(seed, compare=seed % 7 == 0) for seed in SEEDS[part::4]]
    assert any(outcome.startswith("agrees") for outcome in outcomes)
    assert outcomes.count("improper") < len(outcomes) / 10
