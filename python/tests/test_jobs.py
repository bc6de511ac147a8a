import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from pages import run_examples

import lkp

COMMAND = Path(sys.executable).with_name("lkp")
JOB = """
params = { least = 0 }
input = { path = "in.csv", types = { k = "int" }, filter = "k >= $$least" }
output = [{ path = "out.csv" }]

[[lookup]]
name = "names"
source = { path = "names.csv", types = { id = "int" } }
condition = "id = k"
"""


@pytest.fixture
def job():
    Path("in.csv").write_text("k\n1\n2\n3\n")
    Path("names.csv").write_text("id,name\n2,b\n2,c\n")
    Path("job.toml").write_text(JOB)
    return Path("job.toml")


def command(*arguments):
    return subprocess.run([COMMAND, *arguments], capture_output=True, text=True)


def test_the_examples_of_the_manual():
    run_examples("python.md")


def test_a_dry_run_shows_its_first_rows_and_writes_nothing(job):
    summary = lkp.run(job, dry_run=True, limit=2)
    assert (summary["status"], summary["first_rows"]) == ("dry_run", {"out.csv": "k,name\n1,\n2,b\n"})
    assert not Path("out.csv").exists()
    assert not Path("job.lkp").exists()
    with pytest.raises(lkp.JobError, match="only a dry run"):
        lkp.run(job, limit=2)


def test_a_retry_is_listed_and_undone(job):
    job.write_text("max_errors = 1\n" + JOB)
    Path("in.csv").write_text("k\ntwo\n")
    assert lkp.run(job, params={"least": 2})["rows_rejected"] == 1
    rejects = Path("job.rejects.csv")
    rejects.write_text(rejects.read_text().replace(",two", ",2"))
    assert lkp.run(job, retry_rejects=True)["outputs"] == {"out.retry.csv": 1}

    undone = lkp.undo(job)
    assert undone.keys() == lkp.UndoSummary.__annotations__.keys()
    assert lkp.run(job, retry_rejects=Path(undone["rejects"]))["run"] == 3
    runs = lkp.history(job)
    assert runs == json.loads(command("history", job, "--json").stdout)
    assert runs[0].keys() == lkp.PastRun.__annotations__.keys()
    assert [(run["status"], run["params"]["least"]) for run in runs] == [
        ("finished", "2"),
        ("undone", "2"),
        ("finished", "2"),
    ]
    with pytest.raises(lkp.JobError, match="nothing to retry"):
        lkp.run(job, retry_rejects=True)


TWO_DATABASES = """
input = { path = "in.csv" }
output = [
    { url = "sqlite:last.db", table = "dim", changes = "d", key = ["id"] },
    { url = "sqlite:first.db", table = "dim", changes = "d", key = ["id"] },
]

[[lookup]]
name = "d"
source = { types = { id = "string", city = "string" } }
condition = "id = id"
cache = "dynamic"
"""


def test_an_undo_that_fails_logs_what_a_database_has_already_lost(caplog):
    def execute(path, sql):
        with closing(sqlite3.connect(path)) as database:
            database.executescript(sql)

    Path("in.csv").write_text("id,city\na,Oslo\n")
    Path("job.toml").write_text(TWO_DATABASES)
    for path in ["first.db", "last.db"]:
        execute(path, "CREATE TABLE dim (id TEXT PRIMARY KEY, city TEXT)")
    lkp.run("job.toml")
    execute("first.db", "UPDATE dim SET city = 'Rome'")
    # A deferred key refuses only the commit, which comes after that of the other database.
    execute("last.db", "CREATE TABLE f (id REFERENCES dim DEFERRABLE INITIALLY DEFERRED); INSERT INTO f VALUES ('a')")
    with pytest.raises(lkp.Error, match="FOREIGN KEY"):
        lkp.undo("job.toml", force=True)
    assert "has lost what was changed after run 1" in caplog.text


def test_run_returns_what_the_command_prints_and_logs_warnings(job, caplog):
    summary = lkp.run(job, params={"least": 2}, memory="64MiB", threads=1, recache="names")
    assert Path("out.csv").read_text() == "k,name\n2,b\n3,\n"
    assert any("names" in message for message in caplog.messages)
    again = json.loads(command("run", job, "--param", "least=2", "--recache", "names", "--json").stdout)
    assert again == summary | {"run": 2}
    assert summary.keys() | {"first_rows"} == lkp.Summary.__annotations__.keys()
    assert summary["lookups"]["names"].keys() == lkp.LookupSummary.__annotations__.keys()


def test_each_exit_code_has_its_exception(job):
    def fails_with(kind):
        with pytest.raises(kind):
            lkp.run(job)
        assert command("run", job).returncode == kind.exit_code

    with lkp.Store("job.lkp"):
        fails_with(lkp.StorageError)
    Path("in.csv").write_text("k\nx\n")
    fails_with(lkp.DataError)
    job.write_text(JOB.replace("id = k", "id = q"))
    fails_with(lkp.JobError)
    with pytest.raises(lkp.JobError, match="unknown column `q`"):
        lkp.check(job)


INTERRUPTED = """
import os, signal, sys, threading, lkp

def feed_without_end():
    # More than a pipe holds, so the run has begun, and has let go of the GIL, once this is written.
    os.write(writing, b"k\\n" + b"1\\n" * 200_000)
    os.kill(os.getpid(), signal.Signals[sys.argv[1]])
    while True:
        os.write(writing, b"1\\n" * 1000)

def time_out(*_):
    raise TimeoutError

signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGALRM, time_out)
reading, writing = os.pipe()
os.dup2(reading, 0)
threading.Thread(target=feed_without_end, daemon=True).start()
try:
    lkp.run("job.toml")
except BaseException as error:
    print(type(error).__name__)
"""


@pytest.mark.parametrize(("name", "raised"), [("SIGINT", "Interrupted"), ("SIGALRM", "TimeoutError")])
def test_a_signal_stops_a_run_while_other_threads_go_on(job, name, raised):
    job.write_text(JOB.replace('"in.csv"', '"-"'))
    assert subprocess.check_output([sys.executable, "-c", INTERRUPTED, name], text=True).strip() == raised
    assert not Path("out.csv").exists()
