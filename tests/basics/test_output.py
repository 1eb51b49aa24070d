"""JSON values, whole files, and draws for ArviZ."""

import json
import math
import os
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import powerprior as pp
from powerprior.basics.output import to_json, write_whole
from powerprior.errors import InputError


def strictly(text):
    return json.loads(text, parse_constant=pytest.fail)


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False)))
def test_json_keeps_every_digit(values):
    assert strictly(to_json("test", {"values": np.array(values)}))["values"] == values


def test_json_has_no_bare_infinity_or_nan():
    values = (math.inf, np.float32("-inf"), {"deep": np.array([[math.nan]])}, np.True_, np.int8(1))
    expected = ["Infinity", "-Infinity", {"deep": [[None]]}, True, 1]
    assert strictly(to_json("test", {"values": values}))["values"] == expected


def test_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def fail(_):
        raise OSError(28, "No space left on device")

    write_whole(tmp_path / "out.txt", "old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(InputError, match=r"cannot write .*out\.txt: No space"):
        write_whole(tmp_path / "out.txt", "new")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out.txt", "old")]


@pytest.mark.parametrize("name", [".", "missing/out.txt"])
def test_path_that_cannot_be_a_file(tmp_path, name):
    with pytest.raises(InputError, match="cannot write"):
        write_whole(tmp_path / name, "text")


@pytest.mark.skipif(os.name != "posix", reason="needs links and file modes")
def test_rewriting_keeps_a_link_and_a_private_mode(tmp_path):
    target, link = tmp_path / "private.txt", tmp_path / "link.txt"
    target.touch(0o600)
    link.symlink_to(target)
    write_whole(link, "new")
    assert link.is_symlink()
    assert (target.read_text(), target.stat().st_mode & 0o777) == ("new", 0o600)


@pytest.mark.parametrize(
    ("model", "studies"),
    [
        ("beta-binomial", [{"events": 8, "n": 20}, {"events": 4, "n": 10}]),
        ("normal-unknown-variance", [{"mean": m, "sd": 2, "n": 30} for m in (1, 1.5, 0.8)]),
        ("multinomial", [{"counts": [3, 5, 9]}, {"counts": [4, 4, 7]}]),
    ],
)
def test_arviz_accepts_the_draws(model, studies):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)  # its notice on import
        import arviz

    fit = pp.fit(model, historical=studies[:-1], current=studies[-1])
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)  # such as "more chains than draws"
        posterior = arviz.convert_to_dataset(fit.draws(4000))
    assert (posterior.sizes["chain"], posterior.sizes["draw"]) == (1, 4000)
    means = arviz.summary(posterior, kind="stats", round_to="none")["mean"]
    exact = {**fit.parameters, **{f"discount[{k}]": each for k, each in enumerate(fit.discounts)}}
    assert set(means.index) == set(exact)
    for name, distribution in exact.items():
        assert abs(means[name] - distribution.mean()) < 4 * distribution.std() / math.sqrt(4000)
