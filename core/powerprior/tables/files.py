"""From a file or a data frame to a sheet. A file's first bytes say which library reads it."""

from __future__ import annotations

import importlib
import io
from pathlib import Path
from typing import Any

from powerprior.errors import InputError
from powerprior.tables.cells import MOST_BYTES, MOST_CELLS, Sheet
from powerprior.tables.delimited import read_delimited
from powerprior.tables.vocabulary import Vocabulary

_XPORT = b"HEADER RECORD*******"
_SAS7BDAT = bytes(12) + b"\xc2\xea\x81\x60"


def read_bytes(file: Path) -> bytes:
    try:
        size = file.stat().st_size
        with file.open("rb") as stream:  # a pipe does not know its size
            raw = stream.read(MOST_BYTES + 1) if size <= MOST_BYTES else b""
    except OSError as error:
        raise InputError(error.strerror) from None
    if max(size, len(raw)) > MOST_BYTES:
        raise InputError(f"it is larger than the limit of {MOST_BYTES // 10**6} MB")
    return raw


def read_file(
    raw: bytes, vocabulary: Vocabulary, sheet: str | None, encoding: str | None
) -> tuple[str | None, Sheet]:
    """The name of the sheet, if the file is a workbook, and its cells."""
    if raw.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError("it is an xls workbook or has a password; save it as plain xlsx or CSV")
    if raw.startswith(b"**COMPRESSED**"):
        raise InputError("it is from SAS's PROC CPORT; write it with the XPORT engine instead")
    if raw.startswith(b"PK\x03\x04"):
        from powerprior.tables.workbook import read_workbook

        return read_workbook(raw, sheet, vocabulary)
    if raw.startswith((_XPORT, _SAS7BDAT)):
        return None, read_frame(_read_sas(raw, encoding))
    if raw.startswith(b"PAR1") and b"\0" in raw:
        return None, read_frame(_read_parquet(raw))
    return None, read_delimited(raw, encoding, vocabulary)


def read_frame(frame: Any) -> Sheet:
    """A copy of a pandas or polars frame. Named levels of an index are columns too."""
    import pandas as pd

    if not (hasattr(frame, "to_numpy") and hasattr(frame, "columns")):
        raise InputError(
            f"a table must be a file's path or a data frame, got a {type(frame).__name__}"
        )
    if isinstance(frame, pd.DataFrame):
        named = [name for name in frame.index.names if name is not None and name not in frame]
        frame = frame.reset_index(named) if named else frame
        rows = frame.set_axis(range(frame.shape[1]), axis=1).reset_index(drop=True).copy()
    else:
        columns = (frame[name].to_numpy() for name in frame.columns)
        rows = pd.DataFrame({k: c if c.ndim == 1 else list(c) for k, c in enumerate(columns)})
    return Sheet.of(list(frame.columns), rows)


def _library(name: str, extra: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError:
        raise InputError(
            f"reading it needs {name.partition('.')[0]}: pip install 'powerprior[{extra}]'"
        ) from None


def _read_sas(raw: bytes, encoding: str | None) -> Any:
    library, is_transport = _library("pyreadstat", "sas"), raw.startswith(_XPORT)
    # The library would read a second data set as rows of the first, and part of a file as all.
    if is_transport and raw.count(_XPORT + b"MEMB") > 1:
        raise InputError("it holds several data sets; write each to a file of its own")
    if is_transport and len(raw) % 80:
        raise InputError("it is a SAS transport file that is cut short or damaged")
    read = library.read_xport if is_transport else library.read_sas7bdat
    try:
        return read(io.BytesIO(raw), encoding=encoding)[0]
    except UnicodeError:
        raise InputError(
            "its text is not UTF-8; give its encoding, as in --encoding cp1252"
        ) from None
    except (library.ReadstatError, library.PyreadstatError, OverflowError) as error:
        raise InputError(f"it is not a SAS file that can be read: {error}") from None


def _read_parquet(raw: bytes) -> Any:
    parquet, arrow = (_library(name, "parquet") for name in ("pyarrow.parquet", "pyarrow"))
    try:
        file = parquet.ParquetFile(io.BytesIO(raw))
        if file.metadata.num_rows * file.metadata.num_columns <= MOST_CELLS:
            return file.read().to_pandas()
    except (arrow.ArrowException, OSError, ValueError) as error:
        raise InputError(f"it is not a Parquet file that can be read: {error}") from None
    raise InputError(f"it has more than the limit of {MOST_CELLS:,} cells")
