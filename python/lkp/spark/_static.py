"""Static lookups: one immutable cache, copied to every executor."""

import atexit
import functools
import shutil
import tarfile
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StructType

from lkp import Lookup, Snapshot, Store, _arrow
from lkp.spark._types import Returned, arrow_schema


class StaticLookup:
    """A static lookup, built once on the driver and sent to each executor once.

    Args:
        spark: The session whose executors get the cache. It may be a session of Spark Connect.
        lookup: Any static lookup, range and as-of included.
        source: The rows to cache. A Spark DataFrame is collected on the driver; an Arrow stream is read in batches.
        input: The schema of the rows that will be looked up, or a DataFrame of them.
        memory: The budget for the build.
    """

    def __init__(
        self,
        spark: SparkSession,
        lookup: Lookup,
        source: DataFrame | _arrow.Table,
        *,
        input: DataFrame | StructType,
        memory: int | str | None = None,
    ) -> None:
        rows = _arrow.stream(source.toArrow() if isinstance(source, DataFrame) else source)
        self._lookup = lookup
        self._source = rows.schema
        # An executor that starts later fetches the archive then, so it has to outlive this object.
        kept = Path(tempfile.mkdtemp(prefix="lkp-"))
        atexit.register(shutil.rmtree, kept, ignore_errors=True)
        self._archive = f"lkp-{uuid.uuid4().hex}.tar"
        # A client of Spark Connect cannot see what Spark unpacks, so `find` checks its arguments against this store.
        self._store = kept / "store"
        with Store(self._store, memory=memory) as store:
            store.build(lookup, rows, input=arrow_schema(input))
            store.publish()
        with tarfile.open(kept / self._archive, "w") as archive:
            archive.add(self._store, arcname="store")
        spark.addArtifacts(str(kept / self._archive), archive=True)

    def find(self, rows: DataFrame, *, matched: str | None = None) -> DataFrame:
        """The rows with the lookup's `returns` behind their own columns. It is lazy, and shuffles nothing.

        Args:
            rows: The input.
            matched: A name for one more column, which says whether the cache held a match.
        """
        lookup, archive = self._lookup, self._archive
        with Snapshot(self._store) as built:
            empty = built.find(lookup, arrow_schema(rows).empty_table(), matched=matched)
        returned = Returned(empty.schema, len(rows.columns), lookup.name, self._source)

        def probe(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            cache = _shipped(archive)
            for batch in batches:
                # Spark runs a task on each core already.
                yield from returned.cast(cache.find(lookup, batch, matched=matched, threads=1)).to_batches()

        return rows.mapInArrow(probe, returned.after(rows.schema))


@functools.lru_cache(maxsize=32)
def _shipped(archive: str) -> Snapshot:
    """This process's view of the copy that Spark unpacked. The processes of an executor share its pages."""
    # Only executors have this class. The package pyspark-client, which is all that a client needs, lacks it.
    from pyspark import SparkFiles

    return Snapshot(Path(SparkFiles.get(archive)) / "store")
