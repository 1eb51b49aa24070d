"""Every refusal that the package makes."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator


class PowerPriorError(Exception):
    """The base of every refusal. Its subclasses are in `powerprior.errors`.

    Examples:
        >>> try:
        ...     pp.fit("beta-binomial", current={"events": 30, "n": 25})
        ... except pp.PowerPriorError as error:
        ...     print(type(error).__name__)
        InputError
    """


class InputError(PowerPriorError, ValueError):
    """The data or the options are not valid.

    Args:
        cause: What is wrong. With `field` it follows that name, as in "must be above 0".
        field: The name of the field or column at fault.
        row: The number of the observation at fault, counted from 1.
    """

    def __init__(self, cause: object, *, field: str | None = None, row: int | None = None) -> None:
        self.cause, self.field, self.row = str(cause), field, row
        place = None if row is None else f"in observation {row}"
        super().__init__(" ".join(filter(None, [field, place, self.cause])))


class UndefinedError(PowerPriorError):
    """The quantity does not exist for this model, prior and data."""


class ImproperError(UndefinedError, ValueError):
    """The quantity needs a proper baseline prior."""


class ToleranceError(PowerPriorError):
    """The numerical error could not be brought within the tolerance."""


class UnsupportedError(PowerPriorError):
    """The model or rule lacks a capability that the call needs."""


class PluginError(PowerPriorError):
    """A plugin breaks its contract."""


class UnknownNameError(InputError, KeyError):
    """No model, field, parameter or study has this name."""

    def __str__(self) -> str:
        return str(self.args[0])  # KeyError would put it in quotes


@contextlib.contextmanager
def within(place: str, kind: type[PowerPriorError] = InputError) -> Iterator[None]:
    """Put where it happened in front of a refusal's message."""
    try:
        yield
    except kind as error:
        error.args = (f"{place}: {error}",)
        raise


def unknown(kind: str, name: object, valid: Iterable[str]) -> UnknownNameError:
    """The error for a name that is not among `valid`, with the nearest one that is."""
    import difflib

    names = {choice.lower(): choice for choice in valid}
    typed = str(name).lower()
    nearest = [choice for choice in names if len(typed) > 2 and typed in choice]
    nearest = difflib.get_close_matches(typed, nearest or names, 1, 0 if nearest else 0.5)
    hint = f" Did you mean {names[nearest[0]]!r}?" if nearest else ""
    choices = ", ".join(names.values()) or "none"
    return UnknownNameError(f"unknown {kind} {name!r}.{hint} Choices: {choices}.")
