"""Dynamic lookups: a store for each shard of the keys, in a directory that all machines share.

No task changes a store that another can see. Each attempt clones its shard's store, and writes its answers beside
the clone. The driver hears of one attempt for each task, and names those in the next manifest. So whatever Spark
retries or runs twice, the caches and the answers come from one application of each row.
"""

import dataclasses
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyspark.sql import Column, DataFrame, SparkSession, functions
from pyspark.sql.types import LongType, StructField, StructType

from lkp import JobError, Lookup, Snapshot, Store, _lkp
from lkp._job import StrPath
from lkp.spark._directory import Directory, Manifest
from lkp.spark._types import Returned, arrow_schema, quoted

SHARD = "__lkp_shard"
MAX_SHARDS = 4096
#: How many sequence values each shard has to itself.
SEQUENCE_RANGE = 1 << 40


class DynamicLookup:
    """A dynamic lookup whose cache is split by key into shards.

    Args:
        spark: The session. With Spark Connect, this program is the client, and must see `directory` too.
        lookup: A lookup with `cache="dynamic"`.
        directory: A path that the driver and every executor see alike, with hard links and `fsync`.
        memory: The budget of each task's store.
    """

    def __init__(
        self, spark: SparkSession, lookup: Lookup, directory: StrPath, *, memory: int | str = "256MiB"
    ) -> None:
        if lookup.settings.get("cache") != "dynamic":
            raise JobError(f'lookup `{lookup.name}` is static\n  help: use StaticLookup, or set cache="dynamic"')
        self._spark = spark
        self._lookup = lookup
        self._directory = Directory(Path(directory).absolute())
        self._memory = memory

    def build(self, source: DataFrame | StructType, *, input: DataFrame | StructType, shards: int) -> bool:
        """Builds the cache unless the directory has one, and says whether it did.

        Args:
            source: The rows to start with, or a schema to start empty.
            input: The schema of the rows that will be applied, or a DataFrame of them.
            shards: How many tasks can apply rows at once. It is fixed from then on.
        """
        lookup, directory, memory = self._lookup, self._directory, self._memory
        if not 1 <= shards <= MAX_SHARDS:
            raise JobError(f"shards is {shards}, and must be from 1 to {MAX_SHARDS}")
        if directory.latest():
            if (kept := len(self._manifest().shards)) != shards:
                raise JobError(
                    f"{directory.path} has {kept} shards, not {shards}\n"
                    "  help: to change their number, build another directory from scan()"
                )
            return False
        columns, input_columns = arrow_schema(source), arrow_schema(input)
        _lkp.Router(lookup, columns, input_columns, shards)
        highest = self._highest_sequence(source)
        if highest + shards * SEQUENCE_RANGE >= 1 << 63:
            raise JobError(f"the sequence has reached {highest}, which leaves no room for {shards} shards")
        directory.create()

        def build_shard(shard: int, batches: Iterator[pa.RecordBatch]) -> str:
            generation = directory.begin(shard, None)
            rows = pa.RecordBatchReader.from_batches(columns, (batch.cast(columns) for batch in batches))
            with Store(directory.store(generation), memory=memory) as store:
                store.build(lookup, rows, input=input_columns)
                store._handle.raise_sequence(lookup, input_columns, highest + shard * SEQUENCE_RANGE)
                store.publish()
            directory.seal(generation)
            return generation

        def route(batch: pa.RecordBatch) -> pa.Array:
            return _lkp.Router(lookup, batch.schema, input_columns, shards).source(batch)

        built = _each_shard(source, shards, route, [], build_shard) if isinstance(source, DataFrame) else {}
        generations = [built.get(shard) or build_shard(shard, iter([])) for shard in range(shards)]
        directory.publish(
            Manifest(1, lookup.name, columns.serialize().to_pybytes().hex(), highest, generations, [], [])
        )
        return True

    def apply(
        self,
        rows: DataFrame,
        *,
        order_by: str | Column | Sequence[str | Column],
        batch: str,
        matched: str | None = None,
    ) -> DataFrame:
        """Applies the rows now, and publishes all their changes or none.

        Returns the rows with the lookup's `returns` and `NewLookupRow`, in no order. They are read from the shared
        directory, so using them again applies nothing again.

        Args:
            rows: The input.
            order_by: What orders the rows of one key. Rows that tie are applied in any order.
            batch: A name for these rows. A repeat of the latest name changes nothing and returns the same result;
                an earlier name is a `JobError`.
            matched: A name for one more column, which says whether the cache held the key when the row arrived.
        """
        lookup, directory, memory = self._lookup, self._directory, self._memory
        manifest = self._manifest()
        bases, source = manifest.shards, _source(manifest)
        order = [order_by] if isinstance(order_by, str | Column) else list(order_by)
        if not order:
            raise JobError("order_by is empty\n  help: name the column that orders the rows of one key")
        if batch in manifest.batches[:-1]:
            raise JobError(
                f"the batch `{batch}` was applied to {directory.path} before\n  help: give new rows a new name"
            )
        result = _lkp.Router(lookup, source, arrow_schema(rows), len(bases)).result_schema(matched)
        returned = Returned(result, len(rows.columns), lookup.name, source)
        schema = returned.after(rows.schema)

        def apply_shard(shard: int, batches: Iterator[pa.RecordBatch]) -> str:
            generation = directory.begin(shard, bases[shard])
            with Store(directory.store(generation), memory=memory) as store:

                def answer(batch: pa.RecordBatch) -> pa.Table:
                    answers = returned.cast(store.apply(lookup, batch, matched=matched))
                    # A commit lets the store move changes out of memory.
                    store.commit("")
                    return answers

                first = answer(next(batches))
                with pq.ParquetWriter(directory.rows(generation), first.schema) as writer:
                    for answers in itertools.chain([first], map(answer, batches)):
                        writer.write_table(answers)
                store.publish()
            directory.seal(generation)
            return generation

        def route(batch: pa.RecordBatch) -> pa.Array:
            return _lkp.Router(lookup, source, batch.schema, len(bases)).input(batch)

        if manifest.batches[-1:] != [batch]:
            made = _each_shard(rows, len(bases), route, order, apply_shard)
            manifest = dataclasses.replace(
                manifest,
                version=manifest.version + 1,
                shards=[made.get(shard, base) for shard, base in enumerate(bases)],
                batches=[*manifest.batches, batch],
                answered=sorted(made.values()),
            )
            directory.publish(manifest)
        files = [f"file://{_literal(directory.rows(generation))}" for generation in manifest.answered]
        return self._spark.read.schema(schema).parquet(*files) if files else self._spark.createDataFrame([], schema)

    def scan(self, where: str | None = None) -> DataFrame:
        """The cache's rows as of this call. `where` is an lkp expression; ranges on the key use the index."""
        name, manifest = self._lookup.name, self._manifest()
        stores = [self._directory.store(generation) for generation in manifest.shards]
        with Snapshot(stores[0]) as snapshot:
            returned = Returned(snapshot._handle.schema(name), 0, name, _source(manifest))

        def read(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            for batch in batches:
                for shard in batch.column(0).to_pylist():
                    with Snapshot(stores[shard]) as snapshot:
                        yield from returned.cast(snapshot.scan(name, where)).to_batches()

        return self._spark.range(0, len(stores), 1, len(stores)).mapInArrow(read, returned.after(StructType()))

    def vacuum(self) -> int:
        """Deletes the generations of earlier batches and of failed attempts, and returns their number.

        Call it when no `build` or `apply` is running, and no earlier result or scan is still in use.
        """
        return self._directory.vacuum()

    def _manifest(self) -> Manifest:
        manifest = self._directory.required()
        if manifest.lookup.lower() != self._lookup.name.lower():
            raise JobError(f"{self._directory.path} holds the cache `{manifest.lookup}`, not `{self._lookup.name}`")
        return manifest

    def _highest_sequence(self, source: DataFrame | StructType) -> int:
        sequence = self._lookup.settings.get("sequence")
        if not isinstance(source, DataFrame) or not isinstance(sequence, str):
            return 0
        return int(source.agg(functions.max(quoted(sequence))).collect()[0][0] or 0)


def _source(manifest: Manifest) -> pa.Schema:
    return pa.ipc.read_schema(pa.py_buffer(bytes.fromhex(manifest.source)))


def _literal(path: Path) -> str:
    """A path in which Spark sees no glob."""
    return "".join(f"\\{character}" if character in "\\*?[]{}" else character for character in str(path))


def _each_shard(
    rows: DataFrame,
    shards: int,
    route: Callable[[pa.RecordBatch], pa.Array],
    order: Sequence[str | Column],
    work: Callable[[int, Iterator[pa.RecordBatch]], str],
) -> dict[int, str]:
    """Gives `work` each shard that has rows, with those in order, and returns the generation that it made of each."""

    def label(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            yield batch.append_column(SHARD, route(batch).cast(pa.int64()))

    def runs(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[int, pa.RecordBatch]]:
        for batch in batches:
            encoded = pc.run_end_encode(batch.column(SHARD))
            bounds = itertools.pairwise([0, *encoded.run_ends.to_pylist()])
            for shard, (start, end) in zip(encoded.values.to_pylist(), bounds, strict=True):
                yield shard, batch.drop_columns([SHARD]).slice(start, end - start)

    def task(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for shard, group in itertools.groupby(runs(batches), operator.itemgetter(0)):
            generation = work(shard, (batch for _, batch in group))
            yield pa.record_batch({"shard": [shard], "generation": [generation]})

    labelled = rows.mapInArrow(label, StructType([*rows.schema.fields, StructField(SHARD, LongType())]))
    # Spark hashes the shard's number again; with more partitions than shards, few share a task.
    ordered = labelled.repartition(2 * shards, SHARD).sortWithinPartitions(SHARD, *order)
    return {
        shard: generation for shard, generation in ordered.mapInArrow(task, "shard long, generation string").collect()
    }
