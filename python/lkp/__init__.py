"""A persistent, crash-safe lookup cache for data loads.

`run`, `check`, `history` and `undo` take a job file. `Store`, `Snapshot` and `Lookup` put the same lookups inside your
own pipeline, over Arrow tables. `lkp.spark` runs them on Spark.
"""

import importlib
import typing

from lkp._errors import DataError, Error, Interrupted, JobError, StorageError
from lkp._job import LookupSummary, PastRun, Summary, UndoSummary, check, history, run, undo
from lkp._lkp import VERSION as __version__
from lkp._lookup import Lookup

if typing.TYPE_CHECKING:
    from lkp._store import Snapshot, Store
else:
    # Only these two need pyarrow, whose import would add its time, memory and threads to every `lkp` command.
    def __getattr__(name: str) -> type:
        if name not in ("Snapshot", "Store"):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module("lkp._store"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


__all__ = [
    "DataError",
    "Error",
    "Interrupted",
    "JobError",
    "Lookup",
    "LookupSummary",
    "PastRun",
    "Snapshot",
    "StorageError",
    "Store",
    "Summary",
    "UndoSummary",
    "__version__",
    "check",
    "history",
    "run",
    "undo",
]
