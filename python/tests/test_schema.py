"""`lkp schema`, as a validator that lkp has no part in reads it."""

import contextlib
import json
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from jsonschema import Draft7Validator

import lkp

ROOT = Path(__file__).parents[2]
SCHEMA = json.loads(subprocess.check_output([Path(sys.executable).with_name("lkp"), "schema"]))
INPUT = 'input = { path = "in.csv" }\n'
LOOKUP = INPUT + '[[lookup]]\nname = "r"\ncondition = "k = k"\nsource = { path = "in.csv" }\n'


def violations(text):
    # An editor gives the validator TOML's dates as strings.
    job = json.loads(json.dumps(tomllib.loads(text), default=str))
    return list(Draft7Validator(SCHEMA).iter_errors(job))


def refusal(text):
    """What `lkp check` says against a job."""
    Path("in.csv").write_text("k,v\n1,2\n")
    Path("dw.db").touch()
    Path("job.toml").write_text(text)
    try:
        lkp.check("job.toml")
    except lkp.Error as error:
        return str(error)
    return ""


def jobs_of_the_project():
    texts = [path.read_text() for path in ROOT.glob("examples/*/*.toml")]
    for path in [*ROOT.glob("tests/cases/*.cases"), ROOT / "tests/s3/s3.cases"]:
        texts += re.findall(r"(?ms)^=== write \S+\.toml\n(.*?)^(?==== )", path.read_text())
    for path in ROOT.glob("docs/*.md"):
        texts += re.findall(r"(?ms)^```toml \w\S*\n(.*?)^```", path.read_text())
    for text in texts:
        # Some cases are about a file that is not TOML.
        with contextlib.suppress(tomllib.TOMLDecodeError):
            tomllib.loads(text)
            yield text


def keys_of(schema, path=()):
    for name, value in schema.get("properties", {}).items():
        yield (*path, name), value
        yield from keys_of(value.get("items", value), (*path, name))


def job_with(path, value):
    """A job in which the parser reads the key at `path`, unless it needs another key beside it."""
    tables = {
        "input": {"path": '"in.csv"'},
        "output": {"path": '"out.csv"'},
        "source": {"path": '"in.csv"'},
        "lookup": {"name": '"r"', "condition": '"k = k"', "source": '{ path = "in.csv" }'},
        "history": {"from": '"a"', "to": '"b"', "at": '"c"'},
        "variable": {"name": '"n"', "type": '"int"', "value": '"1"'},
    }
    *outer, key = path
    for table in reversed(outer):
        keys = tables[table] | ({"cache": '"dynamic"'} if key == "history" else {}) | {key: value}
        value = "{ " + ", ".join(f"{name} = {text}" for name, text in keys.items()) + " }"
        key, value = table, f"[{value}]" if SCHEMA["properties"].get(table, {}).get("type") == "array" else value
    return f"{key} = {value}\n" + ("" if key == "input" else INPUT)


KEYS = dict(keys_of(SCHEMA))


def test_the_schema_is_valid_and_describes_each_key_in_one_sentence():
    Draft7Validator.check_schema(SCHEMA)
    assert ("lookup", "history", "late") in KEYS
    for path, key in KEYS.items():
        assert "type" in key, path
        assert re.fullmatch(r"[A-Z]((?!\. [A-Z]|  ).)+\.", key["description"]), path


def test_the_schema_faults_a_job_of_the_project_only_where_the_parser_does():
    jobs = list(jobs_of_the_project())
    faulted = {text: found for text in jobs if (found := violations(text))}
    assert len(jobs) - len(faulted) > 300
    for text, found in faulted.items():
        said = refusal(text)
        for violation in found:
            # The data of these jobs is absent, so the refusal counts only if it is about the same key.
            if violation.validator == "additionalProperties":
                wanted = [f"`{key}`" for key in violation.instance.keys() - violation.schema["properties"].keys()]
            elif isinstance(violation.instance, dict):
                wanted = ["is missing"]
            else:
                wanted = [[part for part in violation.path if isinstance(part, str)][-1]]
            assert all(word in said for word in wanted), f"{text}\n{violation.message}\n{said}"


@pytest.mark.parametrize("path", KEYS, ids=".".join)
def test_the_parser_knows_each_key_of_the_schema_and_both_refuse_a_wrong_value(path):
    job = job_with(path, "[[]]")
    assert any(path[-1] in violation.path for violation in violations(job))
    said = refusal(job)
    assert f"`{path[-1]}`" in said
    assert "unknown key" not in said


def test_the_parser_takes_each_value_that_an_editor_offers():
    offered = [(path, value) for path, key in KEYS.items() for value in key.get("anyOf", [{}])[0].get("enum", [])]
    assert (("lookup", "on_miss"), "drop") in offered
    for path, value in offered:
        for spelling in value, value.upper():
            job = job_with(path, f'"{spelling}"')
            assert not violations(job)
            assert not re.search(r"cannot be \"|unknown type|not a decimal", refusal(job))


@pytest.mark.parametrize(
    "job",
    [
        'memory = "1.5 gb"\ndialect = "PowerCenter"\n' + INPUT,
        'input = { path = "in.csv", types = { k = "Decimal (9, 2)", v = "INT" }, quote = "", escape = \'\\\' }',
        'params = { name = "in", day = 2024-01-31, n = { type = "int", default = 1 } }\ninput.path = "$${name}.csv"',
        'params = { c = "k = k" }\n' + LOOKUP.replace('condition = "k = k"', 'condition = "$$c"'),
    ],
)
def test_both_accept_parameters_and_rare_spellings(job):
    assert refusal(job) == ""
    assert violations(job) == []


@pytest.mark.parametrize(
    "job",
    [
        "",
        "thraeds = 2\n" + INPUT,
        "threads = 0\n" + INPUT,
        "keep_runs = 1001\n" + INPUT,
        'memory = "much"\n' + INPUT,
        "params = { day = { default = 1 } }\n" + INPUT,
        'variable = [{ name = "n", value = "1" }]\n' + INPUT,
        'input = { path = "in.csv", types = { k = "integer" } }',
        'input = { path = "in.csv", where = "k = 1" }',
        'input = { path = "in.csv", header = false }',
        'input = { path = "in.csv", quote = "<>" }',
        'input = { path = "in.csv", widths = { k = 0 } }',
        INPUT + 'output = [{ path = "out.csv", skip_lines = 1 }]',
        INPUT + 'output = [{ columns = ["k"] }]',
        INPUT + 'lookup = [{ name = "r", source = { path = "in.csv" } }]',
        INPUT + 'lookup = [{ use = "shared.toml" }]',
        LOOKUP + 'on_miss = "skip"',
        LOOKUP + "max_miss_share = 1.5",
        LOOKUP + "defaults = { v = 0 }",
        LOOKUP + 'cache = "dynamic"\nhistory = { from = "v" }',
    ],
)
def test_both_refuse_wrong_keys_and_values(job):
    assert refusal(job)
    assert violations(job)
