"""The interface that lets one model read another model's data."""

from __future__ import annotations

import abc
from typing import ClassVar


class Conversion(abc.ABC):
    """Turns studies of the `source` model into studies of the `target` model."""

    name: ClassVar[str]
    source: ClassVar[str]
    target: ClassVar[str]
