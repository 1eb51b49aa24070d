"""The class that a plugin extends for a model with no conjugate prior."""

from __future__ import annotations

from collections.abc import Sequence

import attrs

from powerprior.basics.arrays import Array
from powerprior.interfaces.bound import BoundModel
from powerprior.interfaces.numerical.definition import NumericalDefinition
from powerprior.interfaces.study import StudyT


@attrs.frozen(kw_only=True)
class NumericalLikelihood(NumericalDefinition[StudyT]):
    """A model that the core integrates. A subclass is a frozen, keyword-only attrs class.

    Six members are required: `name`, `study_type`, the field `baseline`, `ranges`, `log_prior` and
    `log_likelihood`. The last two get an array for each parameter, and must be smooth within the
    ranges. The baseline must be proper.

    The rest have defaults, or add features:

    - Speed: `has_one_peak`, `derivatives`, `rough_log_likelihood` and `rows`.
    - Mathematics: `own_parameters` with `log_own_prior`, `sampling` and `simulate`.
    - Effects: `ratio` with `terms`, `quantities` with `quantity`, and `event_times`.
    - Data, tables and words: as for `ConjugateLikelihood`.

    Args:
        baseline: The baseline prior, or a mapping of its fields.
    """

    def estimate(self, study: StudyT) -> dict[str, float]:
        """The parameters at which one study's likelihood peaks.

        Args:
            study: One study.

        Returns:
            Each parameter's value. One that the study does not determine is where the baseline is.
        """
        return self._peak(study)[0]

    def observed(self, study: StudyT) -> float | None:
        values, is_known = self._peak(study)
        return values[self.parameters[0]] if is_known[0] else None

    def bind(self, historical: Sequence[StudyT]) -> BoundModel:
        from powerprior.interfaces.numerical.bound import NumericalBound

        return NumericalBound(self, tuple(historical))

    def _peak(self, study: StudyT) -> tuple[dict[str, float], Array]:
        from powerprior.interfaces.numerical.space import Space

        return Space.of(self, (), (study,)).estimate()
