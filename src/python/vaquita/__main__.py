"""The `vaquita` command."""

import signal
import sys

from . import _native


def main() -> int:
    # The command saves its data on Ctrl-C and then ends, which Python's own handler would only note.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    _native.main(["vaquita", *sys.argv[1:]])
    return 1


if __name__ == "__main__":
    sys.exit(main())
