"""A sheet under our names: columns of labels and of numbers."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import attrs
import numpy as np

from powerprior.errors import InputError
from powerprior.tables.cells import (
    Cells,
    Indices,
    Sheet,
    Unusable,
    code_of,
    distinct,
    is_text,
    key_of,
    text_of,
)
from powerprior.tables.numerals import Notation, is_number, lines_of
from powerprior.tables.vocabulary import Vocabulary


@attrs.frozen(eq=False)
class DataTable:
    """A row's place counts only the rows that are kept."""

    sheet: Sheet
    vocabulary: Vocabulary
    #: Our name for each column, spelled as in the file where the user gave none.
    names: list[str] = attrs.Factory(
        lambda self: self.vocabulary.renamed(self.sheet.header), takes_self=True
    )
    #: The source or the arm that all rows have, without a column that says so.
    given: dict[str, str] = attrs.Factory(dict)
    #: What its study is called if no column says.
    title: str = ""

    def __len__(self) -> int:
        return len(self.sheet.rows)

    def find(self, name: str) -> int | None:
        """Where the column is that goes by our `name`. ADaM's CNSR is `censored`."""
        key = key_of(name)
        places = [index for index, each in enumerate(self.names) if key_of(each) == key]
        if len(places) > 1:
            raise InputError(f"columns {places[0] + 1} and {places[1] + 1} are both {name!r}")
        return places[0] if places else self.find("cnsr") if key == "censored" else None

    def has(self, name: str) -> bool:
        return self.find(name) is not None

    @property
    def has_arms(self) -> bool:
        return "arm" in self.given or self.has("arm")

    def index(self, name: str) -> int:
        index = self.find(name)
        assert index is not None, name
        return index

    def only(self, kept: Cells) -> DataTable:
        return attrs.evolve(self, sheet=attrs.evolve(self.sheet, rows=self.sheet.rows[kept]))

    def where(self, place: int | np.integer, index: int | None = None) -> str:
        """A row as a spreadsheet numbers it, and a column as the user named it."""
        column = "" if index is None else f", column {self.sheet.header[index]!r}"
        return f"row {self.sheet.rows.index[int(place)] + 1}{column}"

    def fault(self, place: int | np.integer, index: int | None, cause: object) -> InputError:
        """The refusal of a row, or of one of its cells."""
        field = None if index is None else self.sheet.header[index]
        error = InputError(cause, field=field, row=int(self.sheet.rows.index[int(place)]) + 1)
        error.args = (f"{self.where(place, index)}: {cause}",)
        return error

    def meanings(self, index: int) -> dict[str, Any]:
        """What the user's labels in a column mean."""
        names = [self.names[index], self.sheet.header[index]]
        return self.vocabulary.meanings(*names, *["censored"] * (key_of(names[0]) == "cnsr"))

    def sample(self, index: int) -> set[str]:
        """The values, as keys, in a few hundred evenly spaced rows of a column."""
        return set(map(key_of, distinct(self.sheet.rows[index].iloc[:: len(self) // 300 + 1])[0]))

    def values(self, index: int) -> tuple[list[Any], Indices]:
        """A column's labels as they stand, and each row's place among them."""
        found, codes = distinct(self.sheet.rows[index])
        for code, value in enumerate(found):
            if isinstance(value, Unusable):
                if value.label is None:
                    raise self.fault(np.argmax(codes == code), index, f"it holds {value}")
                found[code] = value.label
        return found, codes

    def labels(self, name: str, read: Callable[[str], str]) -> tuple[tuple[str, ...], Indices]:
        """A column's labels after `read`, each as first spelled, and each row's place in them."""
        index = self.index(name)
        found, codes = self.values(index)
        spelled: dict[str, tuple[int, str]] = {}
        labels = self._read(index, lambda value: read(text_of(value)), found, codes)
        places = [spelled.setdefault(key_of(each), (len(spelled), each))[0] for each in labels]
        return tuple(label for _, label in spelled.values()), np.array(places, np.intp)[codes]

    def has_labels(self, name: str) -> bool:
        """Whether a column holds words, or is a frame's categorical one."""
        index = self.index(name)
        cells, meanings = self.sheet.rows[index], self.meanings(index)
        if cells.dtype.name == "category" or (cells.dtype.kind in "bfiu" and not meanings):
            return cells.dtype.name == "category"
        some = distinct(cells.iloc[:: len(self) // 3000 + 1])[0]
        values = [meanings.get(code_of(each), each) for each in some]
        return not any(isinstance(x, int | float) or is_number(lines_of([str(x)])) for x in values)

    def categories(self, name: str) -> list[str]:
        """The labels of a frame's categorical column, in its order."""
        cells = self.sheet.rows[self.index(name)]
        if cells.dtype.name != "category" or self.meanings(self.index(name)):
            return []
        return list(dict.fromkeys(map(text_of, cells.cat.categories)))

    def numbers(
        self, names: Sequence[str], is_blank: Callable[[str], Any] | None = None
    ) -> dict[str, Cells]:
        """Columns of numbers or of flags, all under one decimal mark. A blank text is NaN."""
        indices = {name: self.index(name) for name in names}
        texts = {index: self._text(index) for index in indices.values()}
        notation = Notation(self.vocabulary.decimal, groups=True)
        if not self.vocabulary.decimal:
            notation = Notation.of("\n".join(texts.values()), self.sheet.usual_mark)
        return {name: self._numbers(k, texts[k], notation, is_blank) for name, k in indices.items()}

    def _text(self, index: int) -> str:
        cells = self.sheet.rows[index]
        if is_text(cells):
            return lines_of(cells.tolist())
        if cells.dtype.kind in "fiu":
            return ""
        return lines_of([value for value in distinct(cells)[0] if isinstance(value, str)])

    def _numbers(
        self, index: int, text: str, notation: Notation, is_blank: Callable[[str], Any] | None
    ) -> Cells:
        cells = self.sheet.rows[index]
        if not self.meanings(index):
            if cells.dtype.kind in "fiu" and not cells.hasnans:
                return cells.to_numpy(float)
            if is_text(cells) and (numbers := notation.read_lines(text, len(cells))) is not None:
                return numbers
        found, codes = distinct(cells)

        def read(value: Any) -> Any:
            return np.nan if is_blank and is_blank(text_of(value)) else notation.read(value)

        values = self._read(index, read, found, codes)
        self._check_recoded_whole(index, notation, found, values)
        kinds = set(map(type, values))
        kind = float if bool not in kinds else bool if kinds == {bool} else object
        return np.array(values, kind)[codes]

    def _check_recoded_whole(
        self, index: int, notation: Notation, found: list[Any], values: list[Any]
    ) -> None:
        """With the codes 1 and 2, saying only that 2 means 1 would make the two the same."""
        meanings, heading = self.meanings(index), self.sheet.header[index]
        if not meanings:
            return
        pairs = [(text_of(cell), value) for cell, value in zip(found, values, strict=True)]
        kept = {value: code for code, value in pairs if code_of(code) not in meanings}
        for code, value in pairs:
            own = value
            with contextlib.suppress(InputError):  # a word was no code to begin with
                own = notation.read(code)
            if own != value and value in kept:
                raise InputError(
                    f"in the column {heading!r}, {code} now means {value:g}, and so does the "
                    f"{kept[value]} that was there; say what that means too, with --label "
                    f"'{heading}:{kept[value]}=...' (labels= in Python)"
                )

    def _read(
        self, index: int, read: Callable[[Any], Any], values: list[Any], codes: Indices
    ) -> list[Any]:
        """`read` of what each of a column's values means."""
        meanings, results = self.meanings(index), []
        for code, value in enumerate(values):
            try:
                if isinstance(value, Unusable):
                    raise InputError(f"it holds {value}")
                results.append(read(meanings.get(code_of(value), value) if meanings else value))
            except InputError as error:
                raise self.fault(np.argmax(codes == code), index, error) from None
        return results
