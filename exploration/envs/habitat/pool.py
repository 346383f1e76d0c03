"""The processes in which Habitat's simulators run."""

from __future__ import annotations

import atexit
import multiprocessing
import os
import weakref
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from exploration.envs.habitat.library import import_habitat
from exploration.envs.habitat.simulator import Command, Failure, Report, Simulator
from exploration.sim.noise import Noise
from mapper.errors import InputError


class SimulatorPool:
    """One `Simulator` process for each row of a batch, run by habitat-lab's `VectorEnv`.

    Send a command to every row before receiving any report, so that the simulators work at the same time.

    Args:
        config: habitat-lab's Hydra config.
        gpus: The GPUs that the rows take in turn. -1 renders in software.
        noise: The noise settings, of which the simulators apply those for the wheels.
        classes: The names of the classes in semantic images.
    """

    def __init__(self, config: Any, gpus: Sequence[int], noise: Noise, classes: Sequence[str]) -> None:
        self._config = config
        self._gpus = gpus
        self._noise = noise
        self._classes = classes
        self._vector_env: Any = None
        self._process_of_row: dict[int, int] = {}

    @property
    def is_started(self) -> bool:
        """Whether the processes have been started."""
        return self._vector_env is not None

    def start(self, rows: Sequence[int]) -> None:
        """Start a process for each of `rows`. No other row can be used afterwards."""
        habitat = import_habitat()
        simulator_class = habitat.registry.get_simulator(self._config.simulator.type)
        for variable in ("HABITAT_SIM_LOG", "MAGNUM_LOG"):
            os.environ.setdefault(variable, "quiet")
        # The fork server imports these slow modules once, instead of every process importing them.
        multiprocessing.set_forkserver_preload([simulator_class.__module__, Simulator.__module__])
        arguments = [(self._config, self._gpu_of(row), self._noise, simulator_class, self._classes) for row in rows]
        self._vector_env = habitat.VectorEnv(Simulator, arguments, auto_reset_done=False, workers_ignore_signals=True)
        # At exit, multiprocessing signals its processes and waits for them. These ignore signals, so they must be
        # closed before that.
        self._close_processes = weakref.finalize(self, _close_vector_env, self._vector_env)
        atexit.register(self._close_processes)
        self._process_of_row = {row: index for index, row in enumerate(rows)}

    def send(self, row: int, command: Command) -> None:
        """Give a row's simulator a command, without waiting for it."""
        with suppress(OSError):  # If the process has died, `receive` says so.
            self._vector_env.async_step_at(self._process_of_row[row], command)

    def receive(self, row: int, scene_path: str) -> Report:
        """Wait for a row's simulator to finish its command, and return its report. Errors name `scene_path`."""
        try:
            report = self._vector_env.wait_step_at(self._process_of_row[row])[0]
        except (EOFError, OSError, RuntimeError):
            raise InputError(
                f"Habitat's simulator died in {scene_path}. HABITAT_SIM_LOG=verbose shows why; it was given the GPU "
                f"{self._gpu_of(row)}, which HABITAT.GPUS sets (-1 for none)."
            ) from None
        if isinstance(report, Failure):
            raise RuntimeError(f"Habitat failed in {scene_path}:\n{report.traceback}")
        return report

    def close(self) -> None:
        """End the processes, if they have been started."""
        if self.is_started:
            self._close_processes()

    def _gpu_of(self, row: int) -> int:
        return self._gpus[row % len(self._gpus)]


def _close_vector_env(vector_env: Any) -> None:
    """End the processes of a `habitat.VectorEnv`."""
    try:
        vector_env.close()
    except (OSError, EOFError):
        # One of the processes has died, and the others ignore any gentler signal.
        vector_env._is_closed = True
        for process in vector_env._workers:
            process.kill()
