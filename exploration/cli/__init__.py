"""The `explore` command.

Each subcommand is a module with two functions: `add_arguments(parser)` declares its options, and `run(arguments)` does
its work and may return an exit status. The module's docstring is its help text. A subcommand imports torch and numba
only inside `run`, so that help and mistakes are answered at once.
"""

from __future__ import annotations

import argparse
import atexit
import gc
import logging
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from exploration.cli import check_habitat, compare, config, episodes, evaluate, export, play, scene, sweep, train, viz
from exploration.cli import map as map_command
from exploration.cli.console import is_disk_full, logging_to_console, silencing_full_disk_in_threads
from exploration.distributed.signals import Interrupted
from exploration.runtime.memory import EVALUATION_ADVICE, TRAINING_ADVICE, explaining_memory_errors
from exploration.runtime.user_modules import import_user_module
from mapper.errors import InputError, did_you_mean

COMMANDS = {
    "train": train,
    "eval": evaluate,
    "compare": compare,
    "sweep": sweep,
    "viz": viz,
    "play": play,
    "export": export,
    "scene": scene,
    "episodes": episodes,
    "map": map_command,
    "config": config,
    "check-habitat": check_habitat,
}
_MEMORY_ADVICE = {"train": TRAINING_ADVICE, "eval": EVALUATION_ADVICE}
_DEFAULT_MEMORY_ADVICE = "Give it a smaller input, or more memory."
_MISTAKE_STATUS = 2
_SIGNAL_STATUS_BASE = 128  # By the shell's convention, a signal's number is added to this.
_OBJECTS_BETWEEN_COLLECTIONS = 50_000


class _Parser(argparse.ArgumentParser):
    """A parser that reports a mistake like any other of the user's, instead of printing its usage and exiting."""

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. A user's mistake gives one message on standard error, and no traceback.

    Args:
        argv: the words after `explore`. By default, they are taken from the process's command line.

    Returns:
        The exit status: 0 for success, 2 for a mistake, and 128 plus the number of a signal that interrupted it.
    """
    if argv is None:
        # The process is ours. Collecting garbage among torch's many objects would slow its start and its exit.
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        atexit.register(gc.freeze)
        argv = sys.argv[1:]
    with logging_to_console() as console, silencing_full_disk_in_threads():
        try:
            return _run_command(list(argv), console)
        except InputError as error:
            print(error, file=sys.stderr)
            return _MISTAKE_STATUS
        except OSError as error:
            print(_describe_os_error(error), file=sys.stderr)
            return _MISTAKE_STATUS
        except Interrupted as interruption:
            print(interruption, file=sys.stderr)
            return _SIGNAL_STATUS_BASE + interruption.number
        except KeyboardInterrupt:
            print("Interrupted.", file=sys.stderr)
            return _SIGNAL_STATUS_BASE + signal.SIGINT


def _run_command(words: list[str], console: logging.Handler) -> int:
    if not words or words[0] in ("-h", "--help"):
        _print_commands()
        return 0
    name, *options = words
    if name not in COMMANDS:
        raise InputError(f"Unknown command {name}; choose from {', '.join(COMMANDS)}.{did_you_mean(name, COMMANDS)}")
    command = COMMANDS[name]
    parser = _Parser(prog=f"explore {name}", description=command.__doc__, allow_abbrev=False)
    command.add_arguments(parser)
    # `explore train` needs the words to start its workers with, and the console to make them quiet.
    arguments = parser.parse_intermixed_args(options, argparse.Namespace(words=words, console=console))

    for module in getattr(arguments, "modules", []):
        import_user_module(module)
    try:
        with explaining_memory_errors(_MEMORY_ADVICE.get(name, _DEFAULT_MEMORY_ADVICE)):
            return command.run(arguments) or 0
    except OSError as error:
        if is_disk_full(error) and not error.filename:
            # A failed write does not name its file, so the message names the command's output folder.
            error.filename = getattr(arguments, "out", None) or getattr(arguments, "folder", None)
        raise


def _print_commands() -> None:
    print("usage: explore COMMAND [--help] ...\n")
    for name, command in COMMANDS.items():
        print(f"  {name:15}{command.__doc__}")


def _describe_os_error(error: OSError) -> str:
    if error.filename:
        return f"{error.filename}: {error.strerror}."
    return str(error) or repr(error)
