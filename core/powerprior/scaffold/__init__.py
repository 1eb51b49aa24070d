"""Writes a new plugin package from the templates beside this file."""

from __future__ import annotations

import importlib.resources
import importlib.util
import os
import re
import string
import tempfile
from pathlib import Path

from powerprior.errors import InputError
from powerprior.registry import registry
from powerprior.version import __version__

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9]*([-_][A-Za-z0-9]+)*")
_LONGEST = 40
_FILES = {
    "pyproject.txt": "pyproject.toml",
    "readme.txt": "README.md",
    "model.txt": "$package/__init__.py",
    "tests.txt": "tests/test_$package.py",
}


def write_plugin(name: str, parent: Path, *, numerical: bool = False) -> Path:
    """Write the folder `powerprior-NAME` in `parent`, whole or not at all, and return its path."""
    if not _NAME.fullmatch(name) or len(name) > _LONGEST:
        raise InputError(
            f"the name must start with a letter and have at most {_LONGEST} letters, digits and "
            f"single hyphens, such as 'weibull-scale', got {name!r}"
        )
    words = re.split("[-_]", name.lower())
    folder, package = parent / f"powerprior-{name}", "_".join(["powerprior", *words])
    if os.path.lexists(folder):
        raise InputError(f"{folder} already exists")
    if name in registry().classes("model") or importlib.util.find_spec(package):
        raise InputError(f"the name {name!r} is taken by an installed model or plugin")
    cls = "".join(map(str.capitalize, words)) + "Model"
    values = {"name": name, "package": package, "cls": cls, "version": __version__}
    try:
        with tempfile.TemporaryDirectory(dir=parent, prefix=".powerprior-") as temporary:
            draft = Path(temporary, folder.name)
            for template, target in _FILES.items():
                template = "numerical_" * (numerical and target.endswith(".py")) + template
                text = importlib.resources.files(__name__).joinpath(template).read_text("utf-8")
                path = draft / string.Template(target).substitute(values)
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(string.Template(text).substitute(values), "utf-8")
            draft.rename(folder)
    except OSError as error:
        raise InputError(f"cannot write {folder}: {error.strerror}") from None
    return folder
