"""Injects a fault into a run that loads this module with `--import`.

The environment variable FAULT is "KIND RANK CALL": the worker of that rank meets the fault at that call, counted from
1. A call is a step of the simulator, or a write of the latest checkpoint if KIND ends in "-saving". KIND is "raise",
or the name of a signal. The worker sends that to itself, or to its launcher if KIND ends in "-launcher".
"""

import os
import signal

from exploration.envs.embedded import EmbeddedBackend

KIND, RANK, CALL = os.environ["FAULT"].split()
num_calls = 0


def with_fault(function):
    def counted(*arguments):
        global num_calls
        num_calls += 1
        rank = os.environ.get("RANK", os.environ.get("SLURM_PROCID", "0"))
        if num_calls == int(CALL) and rank == RANK:
            if KIND == "raise":
                raise ValueError("The wheels fell off.")
            process = os.getppid() if KIND.endswith("launcher") else os.getpid()
            os.kill(process, getattr(signal, KIND.split("-")[0]))
        return function(*arguments)

    return counted


if KIND.endswith("saving"):
    plain_fsync = os.fsync
    faulty_fsync = with_fault(os.fsync)

    def fsync_cut_short(descriptor):
        if "latest.pt" not in os.readlink(f"/proc/self/fd/{descriptor}"):  # noqa: PTH115
            return plain_fsync(descriptor)
        if num_calls + 1 == int(CALL):
            os.ftruncate(descriptor, 1000)
        return faulty_fsync(descriptor)

    os.fsync = fsync_cut_short
else:
    EmbeddedBackend.move = with_fault(EmbeddedBackend.move)
