import datetime
import os
import random
import signal
from pathlib import Path

import pyarrow as pa
import pytest
from pages import run_examples
from pyspark.errors import PythonException

import lkp
from lkp.spark import DynamicLookup, StaticLookup
from lkp.spark._directory import Directory

draw = random.Random(7).randrange
ORDERS = pa.table(
    {"n": range(3000), "k": [draw(400) for _ in range(3000)], "city": [f"c{draw(3)}" for _ in range(3000)]}
)
CUSTOMERS = pa.table({"sk": range(100, 150), "id": range(50), "city": ["c0"] * 50, "visits": [0] * 50})
# A row that is applied twice, never or out of turn changes `visits`.
CUSTOMER = lkp.Lookup(
    "customer",
    "id = k",
    cache="dynamic",
    sequence="sk",
    insert_else_update=True,
    defaults={"visits": "0"},
    assign={"visits": "visits + 1"},
)


def dynamic(spark, path="shared [1]"):
    customer = DynamicLookup(spark, CUSTOMER, path)
    assert customer.build(spark.createDataFrame(CUSTOMERS), input=spark.createDataFrame(ORDERS), shards=3)
    return customer


def shuffled(spark, table):
    return spark.createDataFrame(table.sort_by([("n", "descending")])).repartition(2)


def assert_as_on_one_machine(customer, facts):
    with lkp.Store("alone") as store:
        store.build(CUSTOMER, CUSTOMERS, input=ORDERS)
        expected_facts, expected_cache = store.apply(CUSTOMER, ORDERS), store.scan("customer")
    facts, cache = facts.toArrow().sort_by("n"), customer.scan().toArrow().sort_by("id")
    assert facts.drop_columns("sk").to_pylist() == expected_facts.drop_columns("sk").to_pylist()
    assert cache.drop_columns("sk").to_pylist() == expected_cache.drop_columns("sk").to_pylist()
    keys = dict(zip(cache["id"].to_pylist(), cache["sk"].to_pylist(), strict=True))
    assert len(set(keys.values())) == len(keys)
    assert [keys[id] for id in range(50)] == CUSTOMERS["sk"].to_pylist()
    assert facts["sk"].to_pylist() == [keys[k] for k in ORDERS["k"].to_pylist()]


def once(path, action):
    """A function that acts in only one of the executors' processes that call it."""
    path = str(path)

    def first_time():
        try:
            os.mkdir(path)  # noqa: PTH102
        except FileExistsError:
            return
        action()

    return first_time


def mishaps():
    """Functions that are sent by value, since the executors cannot import this file."""

    def fail():
        raise RuntimeError("this attempt fails")

    def kill_executor():
        # A Python worker's parent is the daemon that the executor started.
        executor = int(Path(f"/proc/{os.getppid()}/stat").read_text().rpartition(")")[2].split()[1])
        assert b"CoarseGrainedExecutorBackend" in Path(f"/proc/{executor}/cmdline").read_bytes()
        os.kill(executor, signal.SIGKILL)
        os._exit(1)

    return [fail, kill_executor]


def test_the_examples_of_the_manual(spark):
    run_examples("spark.md", spark=spark)


@pytest.mark.parametrize(
    "settings", [{"on_multiple": "last"}, {"on_multiple": "all", "on_miss": "drop", "when": "n < 500"}]
)
def test_an_as_of_lookup_equals_that_of_one_machine_and_shuffles_nothing(spark, settings, capsys):
    lookup = lkp.Lookup("price", "city = city AND since <= k", **settings)
    prices = pa.table({"city": ["c0", "c1"] * 10, "since": range(10, 410, 20), "price": range(20)})
    orders = spark.createDataFrame(ORDERS)
    found = StaticLookup(spark, lookup, spark.createDataFrame(prices), input=orders).find(orders, matched="hit")
    with lkp.Store("alone") as store:
        store.build(lookup, prices, input=ORDERS)
        assert found.toArrow().to_pylist() == store.find(lookup, ORDERS, matched="hit").to_pylist()
    found.explain()
    plan = capsys.readouterr().out
    assert "MapInArrow" in plan
    assert "Exchange" not in plan


def test_batches_add_up_and_are_applied_once(spark):
    customer = dynamic(spark)
    first = customer.apply(shuffled(spark, ORDERS[:1000]), order_by="n", batch="1")
    second = customer.apply(shuffled(spark, ORDERS[1000:]), order_by="n", batch="2")
    with pytest.raises(lkp.JobError, match="applied"):
        customer.apply(shuffled(spark, ORDERS[:1000]), order_by="n", batch="1")
    failing = lkp.Lookup("customer", "id = k", **CUSTOMER.settings, update_condition="1 / (n - 2999) < 1")
    with pytest.raises(PythonException, match="division by zero"):
        DynamicLookup(spark, failing, "shared [1]").apply(shuffled(spark, ORDERS), order_by="n", batch="3")
    assert_as_on_one_machine(customer, first.union(second))
    assert customer.vacuum() >= 6
    assert customer.scan("id < 50").count() == 50
    assert second.count() == 2000


def test_timestamps_keep_their_instant_or_their_lack_of_a_zone(spark):
    moment = datetime.datetime(2024, 1, 1, 12)
    rows = spark.createDataFrame(pa.table({"k": [1], "at": [moment.replace(tzinfo=datetime.UTC)]}))
    rows = rows.selectExpr("*", f"TIMESTAMP_NTZ '{moment}' AS local", "1.50 AS price")
    static = StaticLookup(spark, lkp.Lookup("old", "k = k"), rows, input=rows).find(rows)
    seen = DynamicLookup(spark, lkp.Lookup("old", "k = k", cache="dynamic"), "shared")
    seen.build(rows.schema, input=rows, shards=1)
    for result in static, seen.apply(rows, order_by="at", batch="1"):
        returned = result.select("old_at", "old_local", "old_price")
        assert returned.collect() == rows.drop("k").collect()


def test_a_second_driver_cannot_publish_the_same_version(spark):
    customer = DynamicLookup(spark, CUSTOMER, "shared")
    columns = {"source": spark.createDataFrame(CUSTOMERS).schema, "input": spark.createDataFrame(ORDERS)}
    assert customer.build(**columns, shards=2)
    assert not customer.build(**columns, shards=2)
    with pytest.raises(lkp.JobError, match="has 2 shards"):
        customer.build(**columns, shards=3)
    directory = Directory(Path("shared"))
    with pytest.raises(lkp.StorageError, match="another driver"):
        directory.publish(directory.required())


@pytest.mark.parametrize("mishap", mishaps())
def test_a_task_that_has_applied_its_rows_is_lost_and_retried(spark, tmp_path, mishap):
    strike = once(tmp_path / "struck", mishap)

    class Unlucky(Directory):
        def seal(self, generation):
            Directory.seal(self, generation)
            strike()

    customer = dynamic(spark)
    customer._directory = Unlucky(customer._directory.path)
    cities = pa.table({"city": ["c0", "c1", "c2"]})
    orders = shuffled(spark, ORDERS)
    # An executor that starts later must get a static cache too.
    static = StaticLookup(spark, lkp.Lookup("known", "city = city", on_miss="reject"), cities, input=orders)
    facts = customer.apply(static.find(orders), order_by="n", batch="1")
    assert (tmp_path / "struck").exists()
    assert_as_on_one_machine(customer, facts)
    assert customer.vacuum() > 3


def test_a_history_with_a_flag_and_an_open_end_takes_late_rows(spark):
    def day(month):
        return datetime.date(2024, month, 1)

    never = datetime.date(9999, 12, 31)
    dates = {"from": "since", "to": "until", "at": "day", "open_end": "9999-12-31"}
    history = {**dates, "current": "live", "type1": ["email"], "late": "split"}
    settings = lkp.Lookup("d", "id = id", cache="dynamic", insert_else_update=True, history=history)
    table = spark.createDataFrame(
        [(id, "Oslo", "old@x", day(1), never, "Y") for id in (1, 2)],
        "id long, city string, email string, since date, until date, live string",
    )
    rows = spark.createDataFrame(
        [(1, 1, "Bern", "new@x", day(6)), (2, 1, "Kiel", "stale@x", day(3))],
        "n long, id long, city string, email string, day date",
    )
    dimension = DynamicLookup(spark, settings, "shared")
    dimension.build(table, input=rows, shards=2)
    dimension.apply(rows, order_by="n", batch="1")
    assert [tuple(row) for row in dimension.scan().sort("id", "since").collect()] == [
        (1, "Oslo", "new@x", day(1), day(3), "N"),
        (1, "Kiel", "new@x", day(3), day(6), "N"),
        (1, "Bern", "new@x", day(6), never, "Y"),
        (2, "Oslo", "old@x", day(1), never, "Y"),
    ]


def test_every_cache_of_a_lookup_with_fallbacks_reaches_the_executors(spark):
    lookup = lkp.Lookup("site", ["CIDR(net, ip)", "PREFIX(code, phone)", "NEAREST(size, n)"], tolerance=2)
    sites = pa.table({"net": ["10.0.0.0/8", None], "code": [None, "44"], "size": [50, 4], "site": ["a", "b"]})
    rows = pa.table({"n": [0, 1, 2, 9], "ip": ["10.1.1.1", "::1", None, None], "phone": ["44", "4420", "1", "1"]})
    rows = shuffled(spark, rows)
    result = StaticLookup(spark, lookup, sites, input=rows).find(rows).sort("n").select("site", "MatchedBy")
    assert [tuple(row) for row in result.collect()] == [("a", 1), ("b", 2), ("b", 3), (None, None)]
