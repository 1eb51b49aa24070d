"""JSON text, and files that are written whole or not at all."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from powerprior.errors import InputError
from powerprior.version import __version__

#: The version of the JSON layout. It rises when a key changes its meaning or goes away.
LAYOUT_VERSION = 2


def to_json(kind: str, content: Mapping[str, Any]) -> str:
    """One JSON object at full precision. Infinity is the text "Infinity"; undefined is null."""
    header = {"layout_version": LAYOUT_VERSION, "kind": kind, "powerprior_version": __version__}
    return json.dumps(_plain(header | dict(content)), indent=2, allow_nan=False)


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: _plain(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(entry) for entry in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else json.dumps(value)
    return value


def check_output(output: object, inputs: Iterable[str | Path | None] = ()) -> None:
    """Refuse an output that cannot be written or would replace an input, before any work."""
    if output is None:
        return
    if not isinstance(output, str | os.PathLike):
        raise InputError(f"output must be the path of a file, got {type(output).__name__}")
    target = Path(output)
    if os.path.isdir(target) or not os.path.isdir(target.parent):
        cause = "it is a folder" if os.path.isdir(target) else "its folder does not exist"
        raise InputError(f"cannot write {target}: {cause}")
    for file in filter(None, inputs):
        if os.path.exists(target) and os.path.exists(file) and target.samefile(file):
            raise InputError(f"cannot write {target}: it is the input {file}")


def write_whole(path: str | os.PathLike[str], text: str, encoding: str = "utf-8") -> None:
    """Write `text` beside `path` and then move it there, so a failure leaves `path` as it was."""
    content, target = text.encode(encoding, "backslashreplace"), Path(path)
    try:
        if target.exists() and not target.is_file():
            target.write_bytes(content)  # a pipe or a device must not be replaced
        else:
            _replace(Path(os.path.realpath(target)), content)
    except OSError as error:
        raise InputError(f"cannot write {target}: {error.strerror}") from None


def _replace(target: Path, content: bytes) -> None:
    draft = target.with_name(f".powerprior-{os.urandom(6).hex()}.part")
    try:
        with draft.open("xb") as file:
            if target.exists():
                target.open("ab").close()  # a read-only file stays as it is
                draft.chmod(target.stat().st_mode)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
