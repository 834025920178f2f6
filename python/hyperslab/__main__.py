"""The `hyperslab` command, as the Python package installs it."""

import signal
import sys

from . import _native


def main() -> None:
    # The command answers Ctrl-C itself; Python must not raise KeyboardInterrupt on top of that.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(_native.run_command(sys.argv))


if __name__ == "__main__":
    main()
