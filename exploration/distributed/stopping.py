"""Stopping a job on a signal, and putting it back into SLURM's queue if the signal asks for that."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from exploration.distributed.launcher import WorkerLost
from exploration.distributed.placement import Placement, scontrol, slurm_job
from exploration.distributed.signals import Interrupted, StopRequest, handling_signals, signal_watchdog


@contextmanager
def stopping_on_signals(place: Placement) -> Iterator[StopRequest]:
    """Yield a request that records the stop signals which arrive during the block.

    Raises:
        Interrupted: If a signal has ended the block. The leader has then requeued the job, if that was asked for.
    """
    stop = StopRequest()

    def requeue(interruption: Interrupted) -> None:
        if interruption.requeues and place.rank == 0:
            scontrol("requeue", slurm_job())

    with handling_signals(stop.receive), signal_watchdog(stop, before_exit=requeue):
        try:
            yield stop
        except (Interrupted, WorkerLost):  # After a signal, another worker may simply have left first.
            if not stop.is_requested:
                raise
            interruption = Interrupted(stop.signal_number)
            requeue(interruption)
            raise interruption from None
