import json
import shlex

import pytest

from powerprior.cli import main


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes a file in the working folder. ' / ' separates its rows."""
    monkeypatch.chdir(tmp_path)

    def file(content, name="t.csv"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(content.replace(" / ", "\n") + "\n", "utf-8")
        return name

    return file


@pytest.fixture
def run(capsys):
    """Runs a command that must succeed, and gives its text or its JSON."""

    def output(command):
        status, (out, err) = main(shlex.split(command)), capsys.readouterr()
        assert status == 0, err
        return json.loads(out) if "--json" in command else out

    return output


@pytest.fixture
def refusal(capsys):
    """Runs a command that must be refused, and gives the message."""

    def message(command):
        status, (out, err) = main(shlex.split(command)), capsys.readouterr()
        assert (status, out) == (1, ""), out
        return err

    return message


@pytest.fixture
def data(run):
    """The names and data of the studies that `fit` reads, the control arm's first."""

    def studies(arguments):
        found = run(f"fit {arguments} --json")
        every = found["studies"] + (found["treatment"] or {"studies": []})["studies"]
        return [(study["study"], *study["data"].values()) for study in every]

    return studies
