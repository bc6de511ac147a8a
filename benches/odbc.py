#!/usr/bin/env python3
"""Times lkp through ODBC beside the database's own export tool and bulk loader.

Usage: odbc.py [--lkp PATH] [--scale 1.0] [--runs 3] [--dir FOLDER]
Run it under scripts/with-mariadb or scripts/with-postgres. It needs `pip install duckdb`.
"""

import argparse
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from yardstick import DATA, ENRICH_JOB, LKP, Workload, customers, generate, measure, orders

COLUMNS = "id bigint, name varchar(40), city varchar(20), tier varchar(10)"
INSERT_JOB = """input = {{ path = "new.csv", types = {{ id = "int" }} }}
output = [{{ url = "{url}", table = "loaded" }}]"""


@dataclass
class Tools:
    client: list[str]  # runs the statement that follows, and prints bare values
    export: list[str]  # writes the table `customers` to out.txt
    load: str  # a statement that loads {file} into {table}
    analyze: str


def tools() -> Tools:
    if options := os.environ.get("LKP_TEST_MARIADB_OPTIONS"):
        defaults = f"--defaults-file={options}"
        return Tools(
            ["mariadb", defaults, "--local-infile", "--skip-column-names", "lkp", "--execute"],
            ["mariadb-dump", defaults, "--single-transaction", "--result-file=out.txt", "lkp", "customers"],
            "LOAD DATA LOCAL INFILE '{file}' INTO TABLE {table} FIELDS TERMINATED BY ',' IGNORE 1 LINES",
            "ANALYZE TABLE customers",
        )
    psql = ["psql", "--quiet", "--tuples-only", os.environ["LKP_TEST_POSTGRES"], "--command"]
    export = [*psql, r"\copy customers TO out.txt CSV"]
    return Tools(psql, export, r"\copy {table} FROM {file} CSV HEADER", "VACUUM ANALYZE customers")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--lkp", type=Path, default=LKP)
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--dir", type=Path, default=DATA)
    args = parser.parse_args()
    url, own = os.environ["LKP_TEST_ODBC"], tools()
    files = {"ref.csv": f"FROM ({customers(5)}) ORDER BY id", "new.csv": customers(1), "in.csv": orders("1", 5)}
    job = ENRICH_JOB.replace('path = "ref.csv", types = { id = "int" }', f'url = "{url}", table = "customers"')
    folder = generate("odbc", Workload("", 0, files, job, {}), args.scale, args.dir)
    (folder / "insert.toml").write_text(INSERT_JOB.format(url=url))

    def sql(statement: str) -> str:
        return measure([*own.client, statement], folder)[2].strip()

    def lkp(name: str) -> float:
        shutil.rmtree(folder / f"{name}.lkp", ignore_errors=True)
        return measure([str(args.lkp.resolve()), "run", f"{name}.toml"], folder)[0]

    def insert(by_lkp: bool) -> tuple[float, str]:
        sql(f"DROP TABLE IF EXISTS loaded; CREATE TABLE loaded ({COLUMNS})")
        loader = [*own.client, own.load.format(file="new.csv", table="loaded")]
        seconds = lkp("insert") if by_lkp else measure(loader, folder)[0]
        return seconds, sql("SELECT count(*), sum(id), sum(length(concat(name, city, tier))) FROM loaded")

    sql(f"CREATE TABLE customers ({COLUMNS}, PRIMARY KEY (id))")
    sql(own.load.format(file="ref.csv", table="customers"))
    sql(own.analyze)
    # The two take turns, so that a slow minute of the machine hits both.
    builds = [(measure(own.export, folder)[0], lkp("job")) for _ in range(args.runs)]
    theirs, ours = map(min, zip(*builds, strict=True))
    print(f"the export {theirs:.2f} s, building the cache {ours:.2f} s: {ours / theirs:.2f} times as long (goal 2)")

    inserts = [(insert(by_lkp=False), insert(by_lkp=True)) for _ in range(args.runs)]
    (theirs, expected), (ours, found) = map(min, zip(*inserts, strict=True))
    if found != expected:
        raise SystemExit(f"the tables differ: {expected} and {found}")
    print(f"the bulk loader {theirs:.2f} s, inserting {ours:.2f} s: {ours / theirs:.2f} times as long (goal 3)")


if __name__ == "__main__":
    main()
