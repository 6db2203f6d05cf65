"""The `offgrad` command: becomes the program that the package brings."""

import os
import signal
import sys

from ._abi import PREFIX


def main() -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and exec would keep that
    os.execv(PREFIX / "bin/offgrad", ["offgrad", *sys.argv[1:]])


if __name__ == "__main__":
    main()
