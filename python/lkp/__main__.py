"""The `lkp` command. It gives the process the state in which the binary starts, and then runs the same code."""

import os
import signal
import sys

from lkp import _lkp


def main() -> None:
    # Python's handler would only note a Ctrl-C, for bytecode that does not run until the command has ended. If the
    # parent process ignores the signal, Python has set no handler and the signal stays ignored.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    # If a standard stream is closed, a file of the store could get its descriptor, and lkp would print into that file.
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    os.close(descriptor)
    sys.exit(_lkp.command(["lkp", *sys.argv[1:]]))


if __name__ == "__main__":
    main()
