"""The interface that lets one model read another model's data."""

from __future__ import annotations

import abc
from collections.abc import Mapping
from typing import Any, ClassVar

from powerprior.distributions.base import Distribution


class Conversion(abc.ABC):
    """Turns studies of the `source` model into studies of the `target` model.

    A subclass takes no arguments. Results are always reported on the source's first parameter.
    """

    #: The name that tables show.
    name: ClassVar[str]
    #: The two models' names.
    source: ClassVar[str]
    target: ClassVar[str]
    #: What is done to the data, and where that is a fair approximation, in a sentence or two.
    description: ClassVar[str] = ""

    @abc.abstractmethod
    def convert(self, study: Any) -> Mapping[str, Any]:
        """The target's fields for one study of the source. Raise `InputError` if there are none."""

    def original(self, distribution: Distribution) -> Distribution:
        """The source's parameter, from the target's. It may be given a batch of distributions."""
        return distribution

    def doubt(self, study: Any) -> str | None:
        """Why the conversion is not fair to this study of the source, in a few words, or None."""
        return None
