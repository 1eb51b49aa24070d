"""Runs the examples in the manual.

Each page's `python` blocks run in order, in a copy of `docs/examples`. A `pycon` block is a
doctest. In a `console` block each `$ powerprior` command runs, and must print what follows it;
`...` stands for anything.
"""

import contextlib
import doctest
import io
import re
import shlex
import shutil
import sys
import types
from pathlib import Path

import pytest

from powerprior import registry
from powerprior.cli import main
from support import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
BLOCK = re.compile(r"^```(python|pycon|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


def run_commands(block):
    for entry in re.split(r"^\$ ", block.replace("\\\n", " "), flags=re.MULTILINE)[1:]:
        command, _, expected = entry.partition("\n")
        program, *arguments = shlex.split(command, comments=True)
        assert Path(program).name == "powerprior", f"use an sh block for {command}"
        printed = io.StringIO()
        with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
            status = main(arguments)
        assert bool(status) == ("powerprior: error" in expected), printed.getvalue()
        same = doctest.OutputChecker().check_output(expected or "...", printed.getvalue(), FLAGS)
        assert same, printed.getvalue()


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=lambda p: p.name
)
@pytest.mark.slow
def test_examples_run(page, tmp_path, monkeypatch, request):
    shutil.copytree(ROOT / "docs" / "examples", tmp_path, dirs_exist_ok=True)
    shutil.copytree(ROOT / "docs" / "examples", tmp_path / "docs" / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    request.addfinalizer(registry.registry.cache_clear)  # a page may register a model
    module = types.ModuleType("example")
    monkeypatch.setitem(sys.modules, "example", module)
    names = vars(module)
    for kind, block in BLOCK.findall(page.read_text("utf-8")):
        if kind == "python":
            exec(compile(block, page.name, "exec"), names)
        elif kind == "console":
            run_commands(block)
        else:
            test = doctest.DocTestParser().get_doctest(block, names, page.name, str(page), 0)
            runner = doctest.DocTestRunner(optionflags=FLAGS)
            assert runner.run(test, clear_globs=False).failed == 0
            names.update(test.globs)
