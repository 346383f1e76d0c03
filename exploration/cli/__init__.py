"""The `explore` command. Commands import their work late, so that help and mistakes are answered at once."""

from __future__ import annotations

import argparse
import atexit
import errno
import gc
import logging
import sys
import threading
import traceback
from collections.abc import Sequence
from typing import NoReturn

from exploration.cli import check_habitat, compare, config, episodes, evaluate, play, scene, train, viz
from exploration.cli import map as map_command
from exploration.distributed.signals import Interrupted
from exploration.runtime.memory import EVALUATION_ADVICE, TRAINING_ADVICE, explaining_memory_errors
from exploration.runtime.user_modules import import_user_module
from mapper.errors import InputError, did_you_mean

COMMANDS = {
    "train": train,
    "eval": evaluate,
    "compare": compare,
    "viz": viz,
    "play": play,
    "scene": scene,
    "episodes": episodes,
    "map": map_command,
    "config": config,
    "check-habitat": check_habitat,
}
_MEMORY_ADVICE = {"train": TRAINING_ADVICE, "eval": EVALUATION_ADVICE}
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_OBJECTS_BETWEEN_COLLECTIONS = 50_000


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")


class _OnceEach(logging.Filter):
    """A scene is read more than once, and need not repeat its warning."""

    def __init__(self) -> None:
        self._said: set[str] = set()

    def filter(self, record: logging.LogRecord) -> bool:
        new = record.getMessage() not in self._said
        if record.levelno >= logging.WARNING:
            self._said.add(record.getMessage())
        return new


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. A user's mistake gives one message and status 2."""
    if argv is None:  # the process is ours, and collecting among torch's many objects would slow its start and its exit
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        atexit.register(gc.freeze)
    handler = logging.StreamHandler()
    handler.addFilter(_OnceEach())
    loggers = [logging.getLogger(package) for package in ("exploration", "mapper")]
    for logger in loggers:
        logger.addHandler(handler)
        logger.setLevel(logging.INFO)
    usual_hook, threading.excepthook = threading.excepthook, _unless_disk_is_full
    try:
        return _run(sys.argv[1:] if argv is None else list(argv), handler) or 0
    except InputError as error:
        print(error, file=sys.stderr)
        return 2
    except OSError as error:
        print(f"{error.filename}: {error.strerror}." if error.filename else str(error) or repr(error), file=sys.stderr)
        return 2
    except Interrupted as interruption:
        print(interruption, file=sys.stderr)
        return 128 + interruption.number
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 130
    finally:
        threading.excepthook = usual_hook
        for logger in loggers:
            logger.removeHandler(handler)


def _run(words: list[str], console: logging.Handler) -> int | None:
    if not words or words[0] in ("-h", "--help"):
        lines = [f"  {name:15}{command.__doc__}" for name, command in COMMANDS.items()]
        print("usage: explore COMMAND [--help] ...\n", *lines, sep="\n")
        return None
    if words[0] not in COMMANDS:
        raise InputError(
            f"Unknown command {words[0]}; choose from {', '.join(COMMANDS)}.{did_you_mean(words[0], COMMANDS)}"
        )
    command = COMMANDS[words[0]]
    parser = _Parser(prog=f"explore {words[0]}", description=command.__doc__, allow_abbrev=False)
    command.add_arguments(parser)
    if command in (train, evaluate, play, config, scene, episodes, check_habitat):
        parser.add_argument("overrides", nargs="*", default=[], metavar="KEY VALUE", help="config keys to override")
        parser.add_argument(
            "--import", dest="modules", action="append", default=[], metavar="MODULE", help="registers your own parts"
        )
    arguments = parser.parse_intermixed_args(words[1:], argparse.Namespace(words=words, console=console))
    for module in getattr(arguments, "modules", []):
        import_user_module(module)
    try:
        with explaining_memory_errors(_MEMORY_ADVICE.get(words[0], "Give it a smaller input, or more memory.")):
            return command.run(arguments)
    except OSError as error:
        if error.errno in _NO_ROOM and not error.filename:
            error.filename = getattr(arguments, "out", None) or getattr(arguments, "folder", None)
        raise


def _unless_disk_is_full(failure: threading.ExceptHookArgs) -> None:
    """TensorBoard's thread hands its error on to ours, which reports it."""
    if getattr(failure.exc_value, "errno", None) not in _NO_ROOM:
        traceback.print_exception(failure.exc_type, failure.exc_value, failure.exc_traceback)
