"""An evaluation's folder while it is being filled: what may go into it, and how it is finished."""

from __future__ import annotations

import json
import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from exploration.evaluation.files import (
    EPISODE_FILES,
    EPISODE_PICTURES,
    PICTURES,
    RESULTS,
    UNFINISHED,
    EpisodeFacts,
    read_evaluation,
)
from exploration.evaluation.inputs import Inputs
from exploration.runtime.outputs import Output, remove_abandoned_staging, remove_if_empty
from mapper.errors import InputError

logger = logging.getLogger(__name__)

_ADVICE = "Choose another --out, or add --overwrite."
_CHANGES_SHOWN = 4


@dataclass(frozen=True)
class _Earlier:
    """An evaluation that is in the folder already, finished or not, with the names of its episodes' folders."""

    inputs: Inputs
    episodes: list[str]


class EvaluationFolder:
    """Makes a folder ready for an evaluation, or refuses before anything in it has changed.

    Files go into `work`. That is the folder itself, unless it holds results, which then stay until `finish`.

    Args:
        out: the folder, which the caller has locked.
        inputs: what the new results depend on.
        episodes: the names of the episodes' folders.
        overwrite: whether another evaluation, and files that are not ours, may be replaced.

    Attributes:
        to_run: the episodes that no earlier try has finished.
    """

    def __init__(self, out: Path, inputs: Inputs, episodes: Sequence[str], overwrite: bool) -> None:
        self._out = out
        self._inputs = inputs
        self._episodes = list(episodes)
        self._output = Output("eval", overwrite)
        has_results = (out / "summary.json").exists()
        self.work = out / ".next" if has_results else out

        unfinished = _read_unfinished(self.work)
        resumes = unfinished is not None and not inputs.changes_since(unfinished.inputs)
        finished = _read_finished(out, tolerate_damage=overwrite or resumes) if has_results else None
        if not (overwrite or resumes):
            self._refuse_other(unfinished, finished)

        # The episodes whose files go: in `work` now, and in the folder itself when the new results are complete.
        if resumes:
            self.to_run = [name for name in episodes if EpisodeFacts.find(self.work / "episodes" / name) is None]
            stale = self.to_run
        else:
            self.to_run = list(episodes)
            stale = [*episodes, *(unfinished.episodes if unfinished else [])]
        self._replaced = list(dict.fromkeys([*episodes, *(finished.episodes if finished else [])]))

        for folder in dict.fromkeys([out, self.work]):
            if _read_unfinished(folder) is None:
                self._output.check([folder / UNFINISHED])
        if has_results:
            self._output.check(_files(out, self._replaced))
        self._clear(self.work, stale)
        self._mark_unfinished(self.work)

    def finish(self) -> None:
        """Put the new results in the place of the earlier ones, if there are any."""
        if self.work != self._out:
            # Once the summary has gone, the folder itself is the place of work, and a crash is continued there.
            self._output.check(_files(self._out, self._replaced))
            self._mark_unfinished(self._out)
            self._clear(self._out, self._replaced)
            new_files = [path for path in _files(self.work, self._episodes) if path.exists()]
            self._output.publish({path: self._out / path.relative_to(self.work) for path in new_files})
            (self.work / UNFINISHED).unlink()
            _remove_empty_folders(self.work, self._episodes)
            remove_if_empty(self.work)
        (self._out / UNFINISHED).unlink()

    def _refuse_other(self, unfinished: _Earlier | None, finished: _Earlier | None) -> None:
        """The same evaluation may run again. Any other's results would be lost."""
        if unfinished is not None and any(self.work.glob("episodes/*/episode.json")):
            raise InputError(f"{self._out} holds part of another evaluation ({self._changes(unfinished)}). {_ADVICE}")
        if finished is not None:
            if changes := self._changes(finished):
                raise InputError(f"{self._out} holds another evaluation ({changes}). {_ADVICE}")
        elif unfinished is None and any(self._out.glob("episodes/*")):
            raise InputError(f"{self._out} holds episodes of something else. {_ADVICE}")

    def _changes(self, earlier: _Earlier) -> str:
        return "; ".join(self._inputs.changes_since(earlier.inputs)[:_CHANGES_SHOWN])

    def _clear(self, folder: Path, episodes: Sequence[str]) -> None:
        """Delete these episodes, the results, and the pictures of both. Whatever else is there stays."""
        files = _files(folder, episodes)
        self._output.check(files)
        if (folder / "summary.json").exists():
            self._remove_pictures(folder, episodes)
        # An episode's mark goes first, so that a crash leaves none that looks finished and lacks files.
        for path in sorted(files, key=lambda path: path.name != "episode.json"):
            path.unlink(missing_ok=True)
        _remove_empty_folders(folder, episodes)

    def _remove_pictures(self, folder: Path, episodes: Sequence[str]) -> None:
        pictures = [folder / name for name in PICTURES]
        pictures += [folder / "episodes" / episode / name for episode in episodes for name in EPISODE_PICTURES]
        pictures = [path for path in pictures if path.exists() and not self._output.wrote(path)]
        kept = Output("viz").remove(pictures)
        if len(kept) < len(pictures):
            logger.info("The pictures in %s were of the earlier results. `explore viz` makes new ones.", folder)
        if kept:
            others = f" and {len(kept) - 1} more" if len(kept) > 1 else ""
            logger.warning("Left in place, though older than the new results: %s%s.", kept[0], others)

    def _mark_unfinished(self, folder: Path) -> None:
        # Any file of this name was found above to be an evaluation's, or may be overwritten.
        with replace(self._output, overwrite=True).staging(folder) as staging:
            (staging / UNFINISHED).write_text(json.dumps({**self._inputs.to_json(), "episodes": self._episodes}))


def finished_summary(out: Path, inputs: Inputs) -> dict[str, Any] | None:
    """Return the folder's summary if it holds this very evaluation."""
    if not (out / "summary.json").exists():
        return None
    summary = read_evaluation(out).summary
    return None if inputs.changes_since(Inputs.from_json(summary)) else summary


def _read_finished(out: Path, tolerate_damage: bool) -> _Earlier | None:
    try:
        summary = json.loads((out / "summary.json").read_text(encoding="utf-8-sig"))
        return _Earlier(Inputs.from_json(summary), list(summary["places"]))
    except (ValueError, KeyError, TypeError, AttributeError):
        if tolerate_damage:
            return None
        raise InputError(f"{out / 'summary.json'} is damaged, or not an evaluation's. {_ADVICE}") from None


def _read_unfinished(work: Path) -> _Earlier | None:
    try:
        stored = json.loads((work / UNFINISHED).read_bytes())
        inputs = Inputs.from_json(stored)
        episodes = [str(name) for name in stored.get("episodes", [])]
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return None
    # Each episode adds the files that the user's code came to read while it ran.
    user_files = dict(inputs.user_files)
    for name in episodes:
        if facts := EpisodeFacts.find(work / "episodes" / name):
            user_files.update(facts.user_files)
    return _Earlier(replace(inputs, user_files=user_files), episodes)


def _files(folder: Path, episodes: Iterable[str]) -> list[Path]:
    """Return all that an evaluation of these episodes may write. Each mark of being finished follows its files."""
    files = []
    for episode in episodes:
        episode_folder = folder / "episodes" / Path(episode).name
        # In Gymnasium the video is the evaluation's. An episode with a trajectory is filmed by `explore viz`.
        if not (episode_folder / "trajectory.csv").exists():
            files.append(episode_folder / "video.webm")
        files += [episode_folder / name for name in EPISODE_FILES]
    return files + [folder / name for name in RESULTS]


def _remove_empty_folders(folder: Path, episodes: Iterable[str]) -> None:
    for episode in episodes:
        remove_abandoned_staging(folder / "episodes" / Path(episode).name)
        remove_if_empty(folder / "episodes" / Path(episode).name)
    remove_if_empty(folder / "episodes")
