"""Loaded by `--import`: does to a run what the variable FAULT says."""

import os
import signal

from exploration.envs.embedded import EmbeddedBackend

kind, rank, when = os.environ["FAULT"].split()
calls = 0


def strike(function):
    def counted(*arguments):
        global calls
        calls += 1
        if calls == int(when) and os.environ.get("RANK", os.environ.get("SLURM_PROCID", "0")) == rank:
            if kind == "raise":
                raise ValueError("The wheels fell off.")
            victim = os.getppid() if kind.endswith("launcher") else os.getpid()
            os.kill(victim, getattr(signal, kind.split("-")[0]))
        return function(*arguments)

    return counted


if kind.endswith("saving"):
    fsync, striking = os.fsync, strike(os.fsync)

    def cut_short(descriptor):
        if "latest.pt" not in os.readlink(f"/proc/self/fd/{descriptor}"):  # noqa: PTH115
            return fsync(descriptor)
        if calls + 1 == int(when):
            os.ftruncate(descriptor, 1000)
        return striking(descriptor)

    os.fsync = cut_short
else:
    EmbeddedBackend.move = strike(EmbeddedBackend.move)
