"""Writing a command's files without losing anybody else's.

A command replaces or deletes a file only if the same command wrote it and it has not changed since, or if the user
gave `--overwrite`. To know that, each folder keeps a record, `.explore-written`, of the digests of the files that were
written directly into it. The record moves with its folder. Without it, every file counts as the user's.

    output = Output("map", overwrite)
    with locked(out):
        output.check([out / "map.yaml", out / "map.pgm"])  # refuses before the work is done
        result = slow_work()
        with output.staging(out) as staging:
            result.save(staging / "map.yaml")
"""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from mapper.errors import InputError

#: The name of the file in which a folder records what was written into it.
RECORD = ".explore-written"
_STAGING_PREFIX = ".explore-staging-"
_CHUNK_BYTES = 2**20


@dataclass(frozen=True)
class Output:
    """The files that one command writes.

    Attributes:
        command: The command's name, such as "viz". The files of another command count as the user's.
        overwrite: Whether the user allows the command to replace any file that is in its way.
        advice: The sentence that ends the error message when a file is in the way.
    """

    command: str
    overwrite: bool = False
    advice: str = "Move it away, write somewhere else, or add --overwrite."

    def wrote(self, path: Path) -> bool:
        """Return whether this command wrote the file, and it has not changed since."""
        digests = self._recorded(path.parent).get(path.name)
        if not digests or path.is_symlink() or not path.is_file():
            return False
        # A power cut can leave a file empty, and then there is nothing in it to lose.
        return path.stat().st_size == 0 or file_digest(path) in digests

    def has_record(self, path: Path) -> bool:
        """Return whether this command has ever recorded a file of this name in its folder."""
        return path.name in self._recorded(path.parent)

    def adopt(self, paths: Iterable[Path]) -> None:
        """Record files that the caller knows by other means to be this command's."""
        self._record({path: [file_digest(path)] for path in paths})

    def check(self, paths: Iterable[Path]) -> None:
        """Raise an InputError if writing any of these files would lose something."""
        for path in paths:
            if path.is_dir():
                raise InputError(f"{path} is a folder, where `explore {self.command}` writes a file. Move it away.")
            if self.overwrite or not os.path.lexists(path) or self.wrote(path):
                continue
            if self.has_record(path):
                raise InputError(f"{path} has changed since `explore {self.command}` wrote it. {self.advice}")
            raise InputError(f"{path} exists, and `explore {self.command}` has no record of writing it. {self.advice}")

    @contextmanager
    def staging(self, folder: Path, last: str = "") -> Iterator[Path]:
        """Yield an empty folder to write into. If the block succeeds, its files are published in `folder`.

        The file named `last` appears after all others, so it can mark the folder as complete.
        """
        folder.mkdir(parents=True, exist_ok=True)
        try:
            with tempfile.TemporaryDirectory(prefix=_STAGING_PREFIX, dir=folder) as name:
                staging = Path(name)
                yield staging
                files = _files_in_order(staging, last)
                self.publish({path: folder / path.relative_to(staging) for path in files})
        except OSError as error:
            if _STAGING_PREFIX not in str(error.filename):
                raise
            # The user knows nothing of the staging folder, so name the file by where it was to go.
            parts = [part for part in Path(error.filename).parts if not part.startswith(_STAGING_PREFIX)]
            raise OSError(error.errno, error.strerror, str(Path(*parts))) from None

    def publish(self, targets: Mapping[Path, Path]) -> None:
        """Move each finished file to its target, in order, and record it. If one is refused, none is moved.

        `targets` maps the present path of each file to the path that it is to have.

        The targets are checked here too, since one may have appeared during the work. A target that already has the
        very same content is never refused.
        """
        new_digests = {target: file_digest(source) for source, target in targets.items()}
        old_digests = {target: file_digest(target) for target in new_digests if target.is_file()}
        self.check(target for target, digest in new_digests.items() if old_digests.get(target) != digest)

        # While the files are moved, the record accepts either version, so that a crash leaves nothing to refuse.
        either_version = {target: [digest] for target, digest in new_digests.items()}
        for target, digest in old_digests.items():
            if self.wrote(target):
                either_version[target].append(digest)
        self._record(either_version, flush_to_disk=True)
        for source, target in targets.items():
            source.replace(target)
        if old_digests:
            self._record({target: [digest] for target, digest in new_digests.items()})

    def remove(self, paths: Iterable[Path]) -> list[Path]:
        """Delete those of the files that this command wrote and that have not changed. Return those that stay."""
        kept = []
        for path in paths:
            if self.wrote(path):
                path.unlink()
            elif os.path.lexists(path):
                kept.append(path)
        return kept

    def _record(self, digests: Mapping[Path, list[str]], flush_to_disk: bool = False) -> None:
        """Add to each folder's record the digests that its files may have and still count as this command's."""
        by_folder: dict[Path, dict[str, list[str]]] = defaultdict(dict)
        for path, accepted in digests.items():
            by_folder[path.parent][path.name] = accepted
        for folder, files in by_folder.items():
            folder.mkdir(parents=True, exist_ok=True)
            # Appending lets commands share a folder. The line break comes first, to end a line that a crash cut short.
            with (folder / RECORD).open("a", encoding="ascii") as record:
                record.write("\n" + json.dumps({"command": self.command, "sha256": files}))
                if flush_to_disk:
                    record.flush()
                    os.fsync(record.fileno())

    def _recorded(self, folder: Path) -> dict[str, list[str]]:
        """Return the digests that this command has recorded in a folder, by file name. Later lines win."""
        if not (folder / RECORD).is_file():
            return {}
        digests = {}
        for line in (folder / RECORD).read_bytes().splitlines():
            with suppress(ValueError, KeyError, TypeError, AttributeError):  # A damaged line is skipped.
                entry = json.loads(line)
                if entry["command"] == self.command:
                    digests.update({name: list(accepted) for name, accepted in entry["sha256"].items()})
        return digests


def file_digest(path: Path) -> str:
    """Return the SHA-256 of a file's content, in hexadecimal."""
    digest = hashlib.sha256()
    with path.open("rb") as file:
        for chunk in iter(lambda: file.read(_CHUNK_BYTES), b""):
            digest.update(chunk)
    return digest.hexdigest()


def remove_abandoned_staging(folder: Path) -> None:
    """Delete what a killed command was writing in a folder. The caller must be the only one to write there."""
    for staging in folder.glob(f"{_STAGING_PREFIX}*"):
        shutil.rmtree(staging)


def remove_if_empty(folder: Path) -> None:
    """Delete a folder that holds nothing but its record."""
    if folder.is_dir() and not folder.is_symlink() and all(path.name == RECORD for path in folder.iterdir()):
        (folder / RECORD).unlink(missing_ok=True)
        folder.rmdir()


def _files_in_order(folder: Path, last: str) -> list[Path]:
    """Return all files under a folder, sorted by path, except that those named `last` come at the end."""
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return [path for path in files if path.name != last] + [path for path in files if path.name == last]
