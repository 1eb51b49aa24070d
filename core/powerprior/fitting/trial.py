"""A trial's tables: its studies by source and arm."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeAlias, TypedDict, Unpack

import attrs

from powerprior import registry
from powerprior.basics.content import Block, Printable, Text, TextTable
from powerprior.errors import InputError, unknown, within
from powerprior.fitting.inputs import data_names, read_studies
from powerprior.fitting.joint import DataFrameLike
from powerprior.fitting.power_prior import DiscountLike, Fit, PowerPrior
from powerprior.interfaces.likelihood import Model
from powerprior.interfaces.study import MOST_STUDIES, Study
from powerprior.quadrature.interface import Quadrature
from powerprior.tables.groups import Group
from powerprior.tables.inputs import InputTable, TableUse, read_all, read_tables
from powerprior.tables.records import Record, data_columns, find_layout
from powerprior.tables.vocabulary import ARMS, SOURCES, Vocabulary

TableLike: TypeAlias = str | os.PathLike[str] | DataFrameLike


class _PriorOptions(TypedDict, total=False):
    discount: DiscountLike | None
    tolerance: float | None
    quadrature: str | Quadrature | None
    seed: int | None


@attrs.frozen(eq=False, repr=False, init=False)
class Trial(Printable):
    """A trial and its history, from tables with a row per study or per patient.

    Args:
        table: A table with a column `source`. A table is the path of a text, xlsx, SAS or Parquet
            file, or a pandas or polars frame.
        historical: A table of historical data, or a list of them. Without a column `study`, a
            file is one study and has the file's name.
        current: The table of the current trial.
        columns: Our name for each of your columns, such as `{"Responders": "events"}`.
        labels: What your labels mean, by column, such as `{"arm": {"Placebo": "control"}}`.
        where: The rows to keep, such as `{"PARAMCD": "OS", "TRTP": ["Placebo", "Drug"]}`.
        sheet: A workbook's sheet, if several have a table.
        decimal: The decimal mark, "." or ",", if a number such as 1,236 leaves it open.
        encoding: The encoding of a text or SAS file, if it is not found by itself.

    Raises:
        InputError: A table cannot be read, or could be misread. A fault in a model's own columns
            is raised when that model first asks for its studies.

    Examples:
        >>> import pandas as pd
        >>> earlier = pd.DataFrame({"visit": [1, 2], "events": [5, 8], "n": [20, 20]})
        >>> now = pd.DataFrame({"visit": [2], "events": [4], "n": [10]})
        >>> trial = pp.Trial(historical=earlier, current=now, where={"visit": 2})
        >>> round(trial.fit("beta-binomial", discount=1).theta.mean(), 5)
        0.40625
    """

    #: Each table that was read, with its `file`, `sheet` and `sha256`.
    tables: tuple[InputTable, ...]
    _records: list[tuple[Model, list[Record]]] = attrs.field(init=False, factory=list)

    def __init__(
        self,
        table: TableLike | None = None,
        *,
        historical: TableLike | Iterable[TableLike] | None = None,
        current: TableLike | None = None,
        columns: Mapping[str, str] | None = None,
        labels: Mapping[str, Mapping[Any, Any]] | None = None,
        where: Mapping[str, Any] | None = None,
        sheet: str | None = None,
        decimal: str | None = None,
        encoding: str | None = None,
    ) -> None:
        vocabulary = Vocabulary(columns or {}, labels or {}, where or {}, decimal, data_names())
        is_one = isinstance(historical, str | os.PathLike) or hasattr(historical, "columns")
        history: list[Any] = (
            [historical] if is_one or not isinstance(historical, Iterable) else [*historical]
        )
        if len(history) > MOST_STUDIES:
            raise InputError(
                f"has more than the limit of {MOST_STUDIES} tables", field="historical"
            )
        given = [(table, None), *((each, "historical") for each in history), (current, "current")]
        given = [pair for pair in given if pair[0] is not None]
        if not given:
            raise InputError("no table was given: give one, or historical= and current=")
        self.__attrs_init__(read_tables(given, vocabulary, sheet, encoding))
        holders = [t.name for t in self.tables if any(g.source == "current" for g in _groups(t))]
        if len(holders) > 1:
            raise InputError(f"both {' and '.join(holders)} hold current data; give only one")

    @property
    def file(self) -> Path | None:
        """The first table's file, or None for a frame."""
        return self.tables[0].file

    @property
    def sheet(self) -> str | None:
        """The first table's sheet, if its file is a workbook."""
        return self.tables[0].sheet

    @property
    def sha256(self) -> str | None:
        """The SHA-256 hash of the first table's file as it was read, or None for a frame."""
        return self.tables[0].sha256

    @property
    def has_treatment(self) -> bool:
        """Whether any row is of the treatment arm."""
        return any(group.arm == "treatment" for table in self.tables for group in _groups(table))

    def matches(self, model: str | Model) -> bool:
        """Whether the tables have the model's own columns.

        Args:
            model: A model or its name.

        Returns:
            True if every table has them.

        Examples:
            >>> import pandas as pd
            >>> rows = {"source": ["historical", "current"], "events": [8, 4], "n": [20, 10]}
            >>> pp.Trial(pd.DataFrame(rows)).matches("poisson")
            False
        """
        return bool(self.columns(model))

    def columns(self, model: str | Model) -> frozenset[str]:
        """The columns of data that the model would read; none if a table lacks them.

        Args:
            model: A model or its name.

        Returns:
            Our names for them.

        Examples:
            >>> import pandas as pd
            >>> rows = {"source": ["historical", "current"], "events": [8, 4], "n": [20, 10]}
            >>> sorted(pp.Trial(pd.DataFrame(rows)).columns("beta-binomial"))
            ['events', 'n']
        """
        model, names = registry.model(model), set()
        for table in self.tables:
            for part, _ in table.parts:
                with within(table.name):
                    if (layout := find_layout(model, part)) is None:
                        return frozenset()
                    names.update(data_columns(layout, part))
        return frozenset(names)

    def use(self, *models: str | Model) -> tuple[TableUse, ...]:
        """For each table, the rows left out and the columns that none of `models` reads.

        Args:
            *models: Models or their names.

        Returns:
            An entry for each table, which prints as a sentence or two and has `to_dict`.

        Examples:
            >>> import pandas as pd
            >>> rows = {"source": ["historical", "current"], "events": [8, 4], "n": [20, 10]}
            >>> pp.Trial(pd.DataFrame(rows).assign(year=2020)).use("beta-binomial")
            (the data frame: 2 rows used. Columns not used: year.,)
        """
        return tuple(table.use(map(registry.model, models)) for table in self.tables)

    def studies(self, model: str | Model, source: str, arm: str = "control") -> tuple[Study, ...]:
        """The "historical" or "current" studies of one arm. A fault in any row is refused.

        Args:
            model: A model or its name.
            source: "historical" or "current".
            arm: "control" or "treatment".

        Returns:
            The studies, in the order of the tables and their rows.

        Raises:
            InputError: The tables lack the model's columns, or a row is not valid.

        Examples:
            >>> import pandas as pd
            >>> rows = {"source": ["historical", "current"], "events": [8, 4], "n": [20, 10]}
            >>> pp.Trial(pd.DataFrame(rows)).studies("beta-binomial", "historical")[0].n
            20
        """
        for kind, name, choices in ("source", source, SOURCES), ("arm", arm, ARMS):
            if name not in choices:
                raise unknown(kind, name, choices)
        model = registry.model(model)
        chosen = [each.study for each in self._read(model) if each[:2] == (source, arm)]
        with within(self._name):
            return read_studies(model, chosen, source)

    def shaped(self, model: str | Model) -> Model:
        """The model in the shape of all the data, so that both arms have its parameters.

        Args:
            model: A model or its name.

        Returns:
            The model, with its categories or coefficients if the data give them.

        Raises:
            InputError: The tables lack the model's columns, or a row is not valid.

        Examples:
            >>> import pandas as pd
            >>> rows = {"source": ["historical", "current"], "events": [8, 4], "n": [20, 10]}
            >>> pp.Trial(pd.DataFrame(rows)).shaped("beta-binomial").parameters
            ('theta',)
        """
        model = registry.model(model)
        # In the order in which the control's fit meets them, whatever that of the rows.
        records = sorted(self._read(model), key=lambda r: (r.arm, SOURCES.index(r.source)))
        with within(self._name):
            return model.for_studies([record.study for record in records])

    def prior(
        self, model: str | Model, arm: str = "control", **options: Unpack[_PriorOptions]
    ) -> PowerPrior:
        """One arm's power prior.

        Args:
            model: A model or its name.
            arm: "control" or "treatment".
            **options: Those of `PowerPrior`, such as `discount`.

        Returns:
            The prior from that arm's historical studies.

        Raises:
            InputError: The tables lack the model's columns, or a row is not valid.

        Examples:
            >>> import pandas as pd
            >>> rows = {"source": ["historical", "current"], "events": [8, 4], "n": [20, 10]}
            >>> pp.Trial(pd.DataFrame(rows)).prior("beta-binomial", discount=1).theta.mean()
            0.409...
        """
        history = self.studies(model, "historical", arm)
        return PowerPrior(self.shaped(model), historical=history, **options)

    def current(self, model: str | Model, arm: str = "control") -> tuple[Study, ...]:
        """The studies that update one arm's prior. Only external controls may have none.

        Args:
            model: A model or its name.
            arm: "control" or "treatment".

        Returns:
            The arm's current studies.

        Raises:
            InputError: There are none, or a row is not valid.

        Examples:
            >>> import pandas as pd
            >>> rows = {"source": ["historical", "current"], "events": [8, 4], "n": [20, 10]}
            >>> pp.Trial(pd.DataFrame(rows)).current("beta-binomial")[0].n
            10
        """
        current = self.studies(model, "current", arm)
        is_external = arm == "control" and self.studies(model, "historical")
        if not (current or (is_external and self.studies(model, "current", "treatment"))):
            raise InputError(
                f"{self._name}: it has no row whose source is current and whose arm is {arm}"
            )
        return current

    def fit(
        self, model: str | Model, arm: str = "control", **options: Unpack[_PriorOptions]
    ) -> Fit:
        """One arm's fit.

        In a single-arm trial the controls are external, and their fit is their power prior.

        Args:
            model: A model or its name.
            arm: "control" or "treatment".
            **options: Those of `PowerPrior`, such as `discount`.

        Returns:
            The arm's prior, updated with its current studies.

        Raises:
            PowerPriorError: The arm has no current data, or as in `powerprior.fit`.

        Examples:
            >>> import pandas as pd
            >>> rows = {"source": ["historical", "current"], "events": [8, 4], "n": [20, 10]}
            >>> pp.Trial(pd.DataFrame(rows)).fit("beta-binomial", discount=0.5).theta.mean()
            0.409...
        """
        current = self.current(model, arm)
        return self.prior(model, arm, **options).update(current)

    @property
    def _name(self) -> str:
        return ", ".join(table.name for table in self.tables)

    def _read(self, model: Model) -> list[Record]:
        for known, records in self._records:
            if known == model:
                return records
        records = read_all(model, self.tables)
        self._records[:] = [*self._records[-7:], (model, records)]
        return records

    def blocks(self) -> list[Block]:
        rows = [
            (
                group.study or part.title,
                group.source,
                group.arm or ARMS[0],
                f"{len(group.places):,}",
            )
            for table in self.tables
            for part, groups in table.parts
            for group in groups
        ]
        names = dict.fromkeys(name for table in self.tables for name in table.whole.names if name)
        table = TextTable(("Study", "Source", "Arm", "Rows"), rows, 3)
        return [Text(f"Trial from {self._name}"), Text(f"Columns: {', '.join(names)}"), table]


def _groups(table: InputTable) -> list[Group]:
    return [group for _, groups in table.parts for group in groups]
