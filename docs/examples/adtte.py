"""Writes the two ADaM files of the manual. Their patients are simulated."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat

HAZARDS = {"Placebo": 1 / 400, "Low dose": 1 / 500, "High dose": 1 / 700}
STUDIES = {"phase2": {"Placebo": 40, "Low dose": 40}, "phase3": {"Placebo": 30, "High dose": 60}}

rng = np.random.default_rng(1)
for study, sizes in STUDIES.items():
    rows = []
    for number, arm in enumerate(np.repeat(list(sizes), list(sizes.values())).tolist(), 1):
        death, progression = rng.exponential(1 / HAZARDS[arm], 2)
        end = rng.integers(500, 900)
        for endpoint, day in ("OS", death), ("PFS", min(death, progression)):
            subject = f"{study}-{number:03}"
            rows.append((study, subject, arm, endpoint, min(np.ceil(day), end), int(day > end)))
    frame = pd.DataFrame(rows, columns=["STUDYID", "USUBJID", "TRTP", "PARAMCD", "AVAL", "CNSR"])
    path = Path(__file__).with_name(f"adtte-{study}.xpt")
    pyreadstat.write_xport(frame, path, table_name="ADTTE", file_format_version=5)
