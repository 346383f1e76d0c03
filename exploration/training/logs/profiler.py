"""Profiling some rounds of a run, for COMPUTE.PROFILE_ROUNDS."""

from __future__ import annotations

from pathlib import Path

import torch


class RoundProfiler:
    """Runs torch's profiler from the second round on, since the first one loads files and compiles kernels.

    Args:
        path: The file for the trace, which Perfetto opens.
        num_rounds: How many rounds to profile. With 0, nothing is done.
    """

    def __init__(self, path: Path, num_rounds: int) -> None:
        self._path = path
        self._num_rounds = num_rounds
        self._rounds_done = 0
        self._profile: torch.profiler.profile | None = None

    def after_round(self) -> None:
        """Count a finished round, and start or stop the profiler if it is time to."""
        self._rounds_done += 1
        if self._rounds_done == 1 and self._num_rounds:
            self._profile = torch.profiler.profile()
            self._profile.start()
        elif self._rounds_done > self._num_rounds:
            self.close()

    def close(self) -> None:
        """Stop the profiler and write the trace, if it is running."""
        if self._profile is not None:
            self._profile.stop()
            self._profile.export_chrome_trace(str(self._path))
            self._profile = None
