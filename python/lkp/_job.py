"""Whole loads, from a job file."""

import datetime
import decimal
import json
import logging
import os
from collections.abc import Mapping, Sequence
from typing import Literal, NotRequired, TypeAlias, TypedDict

from lkp import _lkp

logger = logging.getLogger("lkp")

StrPath: TypeAlias = str | os.PathLike[str]
Parameter: TypeAlias = str | int | float | bool | decimal.Decimal | datetime.date | os.PathLike[str]


class LookupSummary(TypedDict):
    """What one lookup did in a run."""

    built: bool
    matched: int
    missed: int
    multiple: int
    inserted: int
    updated: int
    deleted: int


class Summary(TypedDict):
    """The object that `lkp run --json` prints. Counts cover the whole run, resumed or not."""

    status: Literal["finished", "skipped", "dry_run"]
    run: int | None
    rows_read: int
    rows_skipped: int
    rows_rejected: int
    resumed_at_row: int
    lookups: dict[str, LookupSummary]
    outputs: dict[str, int]
    first_rows: NotRequired[dict[str, str]]


class PastRun(TypedDict):
    """An element of the array that `lkp history --json` prints."""

    status: Literal["finished", "failed", "undone", "running"]
    run: int
    rows_read: int
    rows_skipped: int
    rows_rejected: int
    resumed_at_row: int
    lookups: dict[str, LookupSummary]
    outputs: dict[str, int]
    started: str
    seconds: float | None
    inputs: list[str]
    more_inputs: int
    params: dict[str, str | None]
    error: str | None


class UndoSummary(TypedDict):
    """The object that `lkp undo --json` prints."""

    status: Literal["undone"]
    run: int
    caches: list[str]
    tables: dict[str, int]
    tables_left: list[str]
    files_left: list[str]
    rejects: str | None


def run(
    job: StrPath,
    *,
    params: Mapping[str, Parameter] | None = None,
    input: StrPath | None = None,
    memory: int | str | None = None,
    threads: int | None = None,
    restart: bool = False,
    recache: str | Sequence[str] = (),
    force: bool = False,
    dry_run: bool = False,
    limit: int | None = None,
    retry_rejects: bool | StrPath = False,
) -> Summary:
    """Runs a job file as `lkp run` does. After a crash or an exception, the same call resumes.

    The run's warnings go to the logger `lkp`.

    Args:
        job: The job file.
        params: Values for its `$$name` parameters.
        input: A file to read in place of the job's input.
        memory: The budget, in bytes or as in `"512MiB"`.
        threads: The most threads that work on rows.
        restart: Drops an unfinished run, and puts every cache back as it was before it.
        recache: Lookups whose caches are rebuilt from their sources.
        force: Loads a file that was already loaded.
        dry_run: Changes no store, file or database. The summary then has each output's `first_rows`.
        limit: Ends a dry run after this many rows.
        retry_rejects: Loads the rows of the latest rejects file, or of this one, in place of the input.
    """
    arguments = {
        "params": _texts(params),
        "input": input,
        "memory": size(memory),
        "threads": threads,
        "restart": restart,
        "recache": [recache] if isinstance(recache, str) else list(recache),
        "force": force,
        "dry_run": dry_run,
        "limit": limit,
        "retries": bool(retry_rejects),
        "rejects": None if isinstance(retry_rejects, bool) else retry_rejects,
    }
    summary: Summary = json.loads(_lkp.run(job, arguments, logger.warning))
    return summary


def check(job: StrPath, *, params: Mapping[str, Parameter] | None = None, input: StrPath | None = None) -> str:
    """Says how each lookup of a job will be answered, or raises a `JobError` with every mistake. Writes nothing."""
    return _lkp.check(job, _texts(params), input)


def history(job: StrPath, *, params: Mapping[str, Parameter] | None = None) -> list[PastRun]:
    """Lists a job's runs, oldest first. It needs only the `params` that the path of the store has."""
    return [json.loads(text) for text in _lkp.history(job, _texts(params))]


def undo(
    job: StrPath,
    *,
    params: Mapping[str, Parameter] | None = None,
    memory: int | str | None = None,
    force: bool = False,
    restart: bool = False,
) -> UndoSummary:
    """Takes back a job's latest finished run, as `lkp undo` does. After an `lkp.Error`, the same call goes on with it.

    Args:
        job: The job file.
        params: Values for the parameters that are passwords, or that the path of the store has.
        memory: The budget, in bytes or as in `"512MiB"`.
        force: Undoes the run even if a table cannot be put back exactly as it was.
        restart: Drops an unfinished run first.
    """
    summary: UndoSummary = json.loads(_lkp.undo(job, _texts(params), size(memory), force, restart, logger.warning))
    return summary


def size(memory: int | str | None) -> int | None:
    return _lkp.parse_size(memory) if isinstance(memory, str) else memory


def _texts(params: Mapping[str, Parameter] | None) -> list[tuple[str, str]]:
    def text(name: str, value: Parameter | None) -> str:
        if value is None:
            raise TypeError(f"the parameter `{name}` is None; leave it out to use its default")
        return str(value).lower() if isinstance(value, bool) else str(value)

    return [(name, text(name, value)) for name, value in (params or {}).items()]
