"""The `lacenet` command: Python makes way for the program that the wheel carries."""

import os
import signal
import sys

from lacenet._library import path


def main() -> None:
    # Python ignores SIGPIPE, and the program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    program = path.with_name("lacenet")
    try:
        os.execv(program, ["lacenet", *sys.argv[1:]])
    except OSError as error:
        sys.exit(f"lacenet: error: cannot run {program}: {error.strerror}")


if __name__ == "__main__":
    main()
