"""Run `explore` commands one after another in one process, so that only the first pays for imports and kernels.

Each line of standard input is a JSON list of the words after `explore`, and is answered by a line with the exit status.
This must work on any commit, so it uses nothing of the project but the command's entry point.
"""

import contextlib
import io
import json
import sys

from exploration.cli import main

if __name__ == "__main__":
    for line in sys.stdin:
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()) as messages:
            status = main(json.loads(line))
        if status:
            print(messages.getvalue(), file=sys.stderr)
        print(status, flush=True)
