"""Collective operations through shared memory, for workers that are all on one host.

gloo passes every message through TCP and two more threads, which takes about a millisecond however short it is. Here a
worker writes its message into a slot that the others can read, and tells each of them so through a pipe. The pipes let
a worker sleep while it waits, and they close when a worker dies.
"""

from __future__ import annotations

import os
import pickle
import select
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import permutations
from pathlib import Path
from typing import Any, Callable

import numpy as np

#: Does one piece of work that is not urgent, and returns whether there was any to do.
IdleWork = Callable[[], bool]

#: Every worker reads every message, so beyond this many, gloo's ring moves much less data.
_MAX_WORKERS = 8
_MEMORY_FOLDER = "/dev/shm"
_SLOTS_FILE = "slots"
#: A longer message is sent in pieces. All slots together stay within the 64 MB that Docker allows by default.
_SLOT_BYTES = 2 * 2**20
#: A worker writes into its two slots in turn, since another may still be reading the last message.
_SLOTS_PER_WORKER = 2
#: What goes through a pipe is the length of the message that is still to be read, in this many bytes.
_LENGTH_BYTES = 8
_MS_PER_S = 1000
_LONGEST_POLL_MS = 2**31 - 1


class SharedMemoryGroup:
    """The workers of one host, as one of them sees them. `open_shared_memory` makes it.

    A method raises an OSError if another worker has ended, or has not answered in time.

    Args:
        rank: This worker's number.
        slots: The memory that all workers share, uint8 [slot, worker, byte].
        incoming: The pipe from each other worker, by its rank.
        outgoing: The pipe to each other worker, by its rank.
        timeout_s: How long to wait for a worker.
    """

    def __init__(
        self, rank: int, slots: np.ndarray, incoming: dict[int, int], outgoing: dict[int, int], timeout_s: float
    ) -> None:
        self._rank = rank
        self._slots = slots
        self._incoming = incoming
        self._outgoing = outgoing
        self._timeout_s = timeout_s
        self._num_exchanges = 0

    def all_reduce(self, array: np.ndarray, idle_work: IdleWork | None = None) -> None:
        """Replace a flat array by its sum over all workers. They add in the order of their ranks, so all round alike.

        Args:
            array: This worker's numbers.
            idle_work: Is called again and again for as long as a worker is late, and it has something to do.
        """
        piece_size = self._slots.shape[-1] // array.itemsize
        for start in range(0, len(array), piece_size):
            piece = array[start : start + piece_size]
            messages, _ = self._exchange(piece.view(np.uint8), idle_work)
            first, second, *others = (message.view(array.dtype) for message in messages)
            np.add(first, second, out=piece)
            for other in others:
                piece += other

    def all_gather(self, value: Any) -> list[Any]:
        """Return every worker's value, in the order of their ranks."""
        unsent = np.frombuffer(pickle.dumps(value), np.uint8)
        pickles = [bytearray() for _ in range(self._slots.shape[1])]
        is_complete = False
        while not is_complete:
            messages, is_complete = self._exchange(unsent)
            for received, message in zip(pickles, messages):
                received += message.data
            unsent = unsent[self._slots.shape[-1] :]
        return [pickle.loads(received) for received in pickles]

    def _exchange(self, message: np.ndarray, idle_work: IdleWork | None = None) -> tuple[list[np.ndarray], bool]:
        """Send as much of a message as fits into a slot.

        Returns:
            The bytes that each worker has sent, which stay valid until the next exchange, and whether all fitted.
        """
        slots = self._slots[self._num_exchanges % _SLOTS_PER_WORKER]
        self._num_exchanges += 1
        slot_bytes = slots.shape[1]
        slots[self._rank, : len(message)] = message[:slot_bytes]
        for pipe in self._outgoing.values():
            os.write(pipe, len(message).to_bytes(_LENGTH_BYTES, "little"))

        lengths = [
            len(message) if rank == self._rank else self._wait_for(rank, idle_work) for rank in range(len(slots))
        ]
        return [slot[:length] for slot, length in zip(slots, lengths)], max(lengths) <= slot_bytes

    def _wait_for(self, rank: int, idle_work: IdleWork | None) -> int:
        """Wait until a worker has written its message, and return the length of that."""
        pipe = select.poll()
        pipe.register(self._incoming[rank], select.POLLIN)
        while idle_work is not None and not pipe.poll(0) and idle_work():
            pass
        if not pipe.poll(min(self._timeout_s * _MS_PER_S, _LONGEST_POLL_MS)):
            raise TimeoutError(f"worker {rank} did not answer within {self._timeout_s:g} s.")
        length = os.read(self._incoming[rank], _LENGTH_BYTES)
        if not length:
            raise ConnectionError(f"worker {rank} has ended.")
        return int.from_bytes(length, "little")


@contextmanager
def open_shared_memory(
    rank: int, size: int, all_gather: Callable[[Any], list[Any]], timeout_s: float
) -> Iterator[SharedMemoryGroup | None]:
    """Yield the workers' group, or None on all of them if they cannot share memory. All must call this together.

    The leader makes a folder that only its user can read. It is removed as soon as all have opened the files in it.

    Args:
        rank: This worker's number.
        size: The number of workers, which is 2 or more.
        all_gather: Returns every worker's value by some other means, in the order of their ranks.
        timeout_s: How long the group waits for a worker.
    """
    other_ranks = [other for other in range(size) if other != rank]
    group = None
    with ExitStack() as pipes:

        def open_pipe(path: Path, mode: int) -> int:
            pipe = os.open(path, mode | os.O_NONBLOCK)
            pipes.callback(os.close, pipe)
            return pipe

        with _shared_folder(size, is_leader=rank == 0) as leader_folder:
            folder = all_gather(leader_folder)[0]
            is_open = False
            if folder is not None:
                with suppress(OSError):  # On another host, there is no such folder.
                    slots = np.memmap(folder / _SLOTS_FILE, np.uint8, "r+", shape=_slots_shape(size))
                    incoming = {other: open_pipe(folder / f"{other}-{rank}", os.O_RDONLY) for other in other_ranks}
                    is_open = True
            if all(all_gather(is_open)):  # A pipe can be opened for writing only once it has a reader.
                outgoing = {other: open_pipe(folder / f"{rank}-{other}", os.O_WRONLY) for other in other_ranks}
                all_gather(None)
                group = SharedMemoryGroup(rank, np.asarray(slots), incoming, outgoing, timeout_s)
        yield group


@contextmanager
def _shared_folder(size: int, is_leader: bool) -> Iterator[Path | None]:
    """Yield, on the leader, a temporary folder with the slots and the pipes, if this host can provide one."""
    with ExitStack() as stack:
        shared = None
        if is_leader and size <= _MAX_WORKERS:
            with suppress(OSError):  # The folder may be missing, full, or closed to this user.
                folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="explore-", dir=_MEMORY_FOLDER)))
                # Memory that is only reserved, and then turns out to be lacking, would kill the process.
                (folder / _SLOTS_FILE).write_bytes(np.zeros(_slots_shape(size), np.uint8).tobytes())
                for sender, receiver in permutations(range(size), 2):
                    os.mkfifo(folder / f"{sender}-{receiver}")
                shared = folder
        yield shared


def _slots_shape(size: int) -> tuple[int, int, int]:
    return _SLOTS_PER_WORKER, size, _SLOT_BYTES
