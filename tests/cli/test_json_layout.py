"""Each command's JSON has exactly the keys and types that docs/json.md gives it."""

import json
import re

import pytest

from powerprior.basics.output import LAYOUT_VERSION
from powerprior.cli import COMMANDS, main
from support import ROOT

DOCS = ROOT / "docs"
PAGE = (DOCS / "json.md").read_text("utf-8")
SECTIONS = dict(re.findall(r"^### (.+)\n((?:(?!#).*\n)*)", PAGE, re.MULTILINE))
PLAIN = {"text": str, "boolean": bool, "mapping": dict, "null": type(None)}

RUNS = [
    "fit own-names.toml",
    "fit vaccine.csv --model beta-binomial --discount shared --scale ratio",
    "fit vaccine-pooled.csv --model beta-binomial --discount empirical-bayes",
    "fit vaccine-pooled.csv --model beta-binomial --discount 0 --baseline alpha=0",
    "fit vaccine-pooled.csv --model normal --column events=estimate --column n=se --above 0 "
    "--probability 0.9",
    "sensitivity own-names.toml --discounts 0 learned",
    "sensitivity vaccine-pooled.csv --model beta-binomial --discounts 0.5",
    "design {folder}/everything.toml",
    "models",
    "check grid",
]

EVERYTHING = """
data = "interim.csv"
model = "beta-binomial"
discount = 0.5
success = { above = 0.2, probability = 0.9 }
[design]
n_control = 30
control = [0.2, 0.4]
boundary = true
interim = true
assurance = { control = "prior" }
sample_size = { control = 0.5, power = 0.8, largest = 40 }
calibration = { type_one_error = 0.1 }
"""


def keys_of(name):
    section = SECTIONS[name]
    bases = re.search(r"Also has the keys of (.*?\))[.,]", section)
    keys = {}
    for base in re.findall(r"\[(.+?)\]", bases[1] if bases else ""):
        keys |= keys_of(base)
    for names, kind in re.findall(r"^\| (`.+?) \| (.+?) \|", section, re.MULTILINE):
        keys |= dict.fromkeys(re.findall(r"`(\w+)`", names), kind)
    return keys


def check(value, kind, path):
    if " or " in kind:
        usual, _, other = kind.rpartition(" or ")
        if not isinstance(value, PLAIN[other]):
            check(value, usual, path)
    elif " of " in kind:
        container, _, inner = kind.partition(" of ")
        assert isinstance(value, list if container == "list" else dict), path
        for key, entry in enumerate(value) if container == "list" else value.items():
            check(entry, inner, f"{path}[{key}]")
    elif kind == "number":
        assert type(value) in (int, float) or value in (None, "Infinity", "-Infinity"), path
    elif kind in PLAIN:
        assert isinstance(value, PLAIN[kind]), path
    else:
        keys = keys_of(re.match(r"\[(.+?)\]", kind)[1])
        assert isinstance(value, dict), path
        assert value.keys() == keys.keys(), path
        for key, inner in keys.items():
            check(value[key], inner, f"{path}.{key}")


@pytest.mark.parametrize("command", RUNS)
def test_output_follows_the_page(command, capsys, monkeypatch, tmp_path):
    (tmp_path / "everything.toml").write_text(EVERYTHING)
    (tmp_path / "interim.csv").write_text("source,events,n\nhistorical,3,10\ncurrent,2,8\n")
    monkeypatch.chdir(DOCS / "examples")
    words = [word.format(folder=tmp_path) for word in command.split()]
    assert main([*words, "--json"]) == 0
    content = json.loads(capsys.readouterr().out, parse_constant=pytest.fail)
    assert (content["kind"], content["layout_version"]) == (words[0], LAYOUT_VERSION)
    check(content, f"[{words[0]}]", words[0])


def test_page_has_the_version_and_every_command_that_prints_json():
    assert f"| `layout_version` | number | {LAYOUT_VERSION} |" in PAGE
    assert {run.split()[0] for run in RUNS} == COMMANDS.keys() - {"report", "new-plugin"}
