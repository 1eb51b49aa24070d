"""The interface that lets one model read another model's data."""

from __future__ import annotations

import abc
from collections.abc import Mapping
from typing import Any, ClassVar

from powerprior.distributions.base import Distribution


class Conversion(abc.ABC):
    """Turns studies of the `source` model into studies of the `target` model.

    A subclass takes no arguments. Results are always reported on the source's first parameter.

    Attributes:
        name: The name that tables show.
        source: The name of the model whose data are given.
        target: The name of the model that reads them.
        description: What is done to the data, and where that is a fair approximation, in a sentence
            or two.
    """

    name: ClassVar[str]
    source: ClassVar[str]
    target: ClassVar[str]
    description: ClassVar[str] = ""

    @abc.abstractmethod
    def convert(self, study: Any) -> Mapping[str, Any]:
        """One study of the source, as the target takes it.

        Args:
            study: A study of the source.

        Returns:
            The target's fields.

        Raises:
            InputError: This study cannot be converted.
        """

    def original(self, distribution: Distribution) -> Distribution:
        """The source's parameter, from the target's.

        Args:
            distribution: That of the target's parameter. It may be a batch.

        Returns:
            That of the source's. By default the two are one.
        """
        return distribution

    def doubt(self, study: Any) -> str | None:
        """Why the conversion is not fair to this study.

        Args:
            study: A study of the source.

        Returns:
            A few words, or None if it is fair.
        """
        return None
