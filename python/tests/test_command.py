"""The `lkp` command of the wheel. Each test also runs the binary, to show that both behave alike."""

import os
import signal
import subprocess
import sys
from pathlib import Path
from subprocess import PIPE

import pytest

import lkp

TARGET = Path(os.environ.get("CARGO_TARGET_DIR", Path(__file__).parents[2] / "target"))
COMMANDS = {"wheel": Path(sys.executable).with_name("lkp"), "binary": TARGET / "debug/lkp"}


@pytest.fixture(params=COMMANDS)
def command(request):
    Path("echo.toml").write_text('input = { path = "-", types = { k = "int" } }')
    return COMMANDS[request.param]


def shell(script, command):
    return subprocess.run(["bash", "-o", "pipefail", "-c", script, command], capture_output=True, text=True)


@pytest.mark.parametrize(
    ("script", "code", "printed"),
    [
        ('"$0" --version', 0, f"lkp {lkp.__version__}\n"),
        (r'printf "k\n07\n" | "$0" run echo.toml', 0, "k\n7\n"),
        (r'printf "k\nx\n" | "$0" run echo.toml >/dev/null', 1, ""),
        ('"$0" rnu', 2, ""),
        ('"$0" schema >/dev/full', 3, ""),
        # The reader closes the pipe long before the last row.
        ('seq 300000 | sed 1s/1/k/ >k.csv; "$0" run echo.toml <k.csv | head -n 2', 0, "k\n2\n"),
        # A file's name need not be UTF-8.
        (r"""printf "k\n1\n" >$'\xff.csv'; "$0" run echo.toml --input $'\xff.csv' 2>/dev/null""", 0, "k\n1\n"),
    ],
)
def test_exit_codes_and_standard_streams(command, script, code, printed):
    done = shell(script, command)
    assert (done.returncode, done.stdout) == (code, printed), done.stderr
    assert "Traceback" not in done.stderr


def test_no_file_takes_the_place_of_a_closed_stream(command):
    Path("k.csv").write_text("k\n1\n")
    assert shell('"$0" run echo.toml --input k.csv <&- >&- 2>&-', command).returncode == 0
    assert not any(b"k\n1\n" in path.read_bytes() for path in Path("echo.lkp").iterdir())


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_a_run_that_waits_for_input(command, number):
    with subprocess.Popen([command, "run", "echo.toml"], stdin=PIPE, stdout=PIPE, bufsize=0) as running:
        running.stdin.write(b"k\n1\n")
        assert running.stdout.readline() == b"k\n"
        running.send_signal(number)
        assert running.wait() == lkp.Interrupted.exit_code


@pytest.mark.parametrize(("trap", "code"), [("", -signal.SIGINT), ("trap '' INT;", 0)])
def test_ctrl_c_ends_another_command_unless_its_parent_ignores_the_signal(command, trap, code):
    Path("k.csv").write_text("k\n" + "".join(f"{k:0200}\n" for k in range(5000)))
    lookup = '{ name = "r", source = { path = "k.csv" }, condition = "k = k" }'
    Path("job.toml").write_text(f'input = {{ path = "k.csv" }}\nlookup = [{lookup}]\noutput = [{{ path = "o.csv" }}]')
    lkp.run("job.toml")
    with subprocess.Popen(["bash", "-c", f'{trap} exec "$0" scan job.lkp r', command], stdout=PIPE) as running:
        # The rows are more than a pipe holds, so the command is still running.
        assert running.stdout.readline() == b"k\n"
        running.send_signal(signal.SIGINT)
        running.stdout.read()
    assert running.returncode == code


def test_the_command_does_not_import_pyarrow():
    imports = subprocess.run([sys.executable, "-X", "importtime", "-m", "lkp", "--version"], capture_output=True)
    assert b"lkp._lkp" in imports.stderr
    assert b"pyarrow" not in imports.stderr
