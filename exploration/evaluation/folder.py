"""An evaluation's folder while it is being filled: what may be replaced in it, and how it is resumed and finished."""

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
    FLOOR_MAP_FILES,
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
_MAX_CHANGES_NAMED = 4


@dataclass(frozen=True)
class _EarlierEvaluation:
    """An evaluation that is in the folder already, finished or not, with the names of its episodes' folders."""

    inputs: Inputs
    episodes: list[str]


class EvaluationFolder:
    """Prepares a folder for an evaluation, or refuses with an `InputError` before anything in it has changed.

    Args:
        out: the folder, which the caller has locked.
        inputs: what the new results depend on.
        episodes: the names of the episodes' folders.
        overwrite: whether another evaluation, and files that this program did not write, may be replaced.

    Attributes:
        work: where the new files go. That is the folder itself, unless it holds finished results. Those stay until
            `finish`, and the new files go into a hidden subfolder meanwhile.
        to_run: the names of the episodes that no earlier try has finished.
    """

    def __init__(self, out: Path, inputs: Inputs, episodes: Sequence[str], overwrite: bool) -> None:
        self._out = out
        self._inputs = inputs
        self._episodes = list(episodes)
        self._output = Output("eval", overwrite)
        has_results = (out / "summary.json").exists()
        self.work = out / ".next" if has_results else out

        unfinished = _read_unfinished(self.work)
        is_resuming = unfinished is not None and not inputs.changes_since(unfinished.inputs)
        finished = _read_finished(out, tolerate_damage=overwrite or is_resuming) if has_results else None
        if not (overwrite or is_resuming):
            self._refuse_other_evaluation(unfinished, finished)

        # The files of the stale episodes are deleted from `work` at once.
        if is_resuming:
            self.to_run = [name for name in episodes if EpisodeFacts.find(self.work / "episodes" / name) is None]
            stale_episodes = self.to_run
        else:
            self.to_run = list(episodes)
            stale_episodes = self._episodes_together_with(unfinished)
        # Those of the replaced episodes are deleted from the folder itself, when the new results are complete.
        self._replaced_episodes = self._episodes_together_with(finished)

        self._refuse_foreign_files(has_results)
        self._clear(self.work, stale_episodes)
        self._mark_unfinished(self.work)

    def finish(self) -> None:
        """Mark the evaluation as finished, and put its results in the place of the earlier ones, if there are any."""
        if self.work != self._out:
            self._replace_earlier_results()
        (self._out / UNFINISHED).unlink()

    def _replace_earlier_results(self) -> None:
        self._output.check(_result_files(self._out, self._replaced_episodes))
        # Once the old summary has gone, the folder itself is the place of work, and a crash is resumed there.
        self._mark_unfinished(self._out)
        self._clear(self._out, self._replaced_episodes)
        new_files = [path for path in _result_files(self.work, self._episodes) if path.exists()]
        self._output.publish({path: self._out / path.relative_to(self.work) for path in new_files})
        (self.work / UNFINISHED).unlink()
        _remove_empty_folders(self.work, self._episodes)
        remove_if_empty(self.work)

    def _episodes_together_with(self, earlier: _EarlierEvaluation | None) -> list[str]:
        """Return the names of this evaluation's episodes and of an earlier one's, each once."""
        earlier_episodes = earlier.episodes if earlier else []
        return list(dict.fromkeys([*self._episodes, *earlier_episodes]))

    def _refuse_foreign_files(self, has_results: bool) -> None:
        """Refuse to go on if a file that would have to be replaced later is the user's."""
        for folder in dict.fromkeys([self._out, self.work]):
            if _read_unfinished(folder) is None:
                self._output.check([folder / UNFINISHED])
        if has_results:
            self._output.check(_result_files(self._out, self._replaced_episodes))

    def _refuse_other_evaluation(
        self, unfinished: _EarlierEvaluation | None, finished: _EarlierEvaluation | None
    ) -> None:
        """Refuse to go on if the results of a different evaluation would be lost. The same one may run again."""
        if unfinished is not None and any(self.work.glob("episodes/*/episode.json")):
            changes = self._describe_changes(unfinished)
            raise InputError(f"{self._out} holds part of another evaluation ({changes}). {_ADVICE}")
        if finished is not None:
            changes = self._describe_changes(finished)
            if changes:
                raise InputError(f"{self._out} holds another evaluation ({changes}). {_ADVICE}")
        elif unfinished is None and any(self._out.glob("episodes/*")):
            raise InputError(f"{self._out} holds episodes of something else. {_ADVICE}")

    def _describe_changes(self, earlier: _EarlierEvaluation) -> str:
        return "; ".join(self._inputs.changes_since(earlier.inputs)[:_MAX_CHANGES_NAMED])

    def _clear(self, folder: Path, episodes: Sequence[str]) -> None:
        """Delete these episodes, the results, and the pictures of both. Whatever else is there stays."""
        files = _result_files(folder, episodes)
        self._output.check(files)
        if (folder / "summary.json").exists():
            self._remove_pictures(folder, episodes)
        # Every episode.json goes first, so that a crash leaves no episode that looks finished but lacks files.
        for path in sorted(files, key=lambda path: path.name != "episode.json"):
            path.unlink(missing_ok=True)
        _remove_empty_folders(folder, episodes)

    def _remove_pictures(self, folder: Path, episodes: Sequence[str]) -> None:
        """Delete the pictures that `explore viz` made of the earlier results, unless the user has edited them."""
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
        content = {**self._inputs.to_json(), "episodes": self._episodes}
        # `_refuse_foreign_files` has made sure that any file of this name may be replaced.
        with replace(self._output, overwrite=True).staging(folder) as staging:
            (staging / UNFINISHED).write_text(json.dumps(content))


def finished_summary(out: Path, inputs: Inputs) -> dict[str, Any] | None:
    """Return the folder's summary if it holds a finished evaluation with these inputs, and otherwise None."""
    if not (out / "summary.json").exists():
        return None
    summary = read_evaluation(out).summary
    return None if inputs.changes_since(Inputs.from_json(summary)) else summary


def _read_finished(out: Path, tolerate_damage: bool) -> _EarlierEvaluation | None:
    """Return the evaluation that summary.json describes. A damaged one is refused, or with tolerance gives None."""
    try:
        summary = json.loads((out / "summary.json").read_text(encoding="utf-8-sig"))
        return _EarlierEvaluation(Inputs.from_json(summary), list(summary["places"]))
    except (ValueError, KeyError, TypeError, AttributeError):
        if tolerate_damage:
            return None
        raise InputError(f"{out / 'summary.json'} is damaged, or not an evaluation's. {_ADVICE}") from None


def _read_unfinished(work: Path) -> _EarlierEvaluation | None:
    """Return the unfinished evaluation in a folder, or None if there is none that can be read."""
    try:
        stored = json.loads((work / UNFINISHED).read_bytes())
        inputs = Inputs.from_json(stored)
        episodes = [str(name) for name in stored.get("episodes", [])]
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return None
    # Each episode adds the files that the user's code came to read while it ran.
    user_files = dict(inputs.user_files)
    for name in episodes:
        facts = EpisodeFacts.find(work / "episodes" / name)
        if facts is not None:
            user_files.update(facts.user_files)
    return _EarlierEvaluation(replace(inputs, user_files=user_files), episodes)


def _result_files(folder: Path, episodes: Iterable[str]) -> list[Path]:
    """Return every file that an evaluation of these episodes may write.

    A file that marks an episode or the evaluation as finished comes after the files that it vouches for.
    """
    files = []
    for episode in episodes:
        episode_folder = folder / "episodes" / Path(episode).name
        # `explore eval` films only in Gymnasium. The video of an episode with a trajectory is from `explore viz`.
        if not (episode_folder / "trajectory.csv").exists():
            files.append(episode_folder / "video.webm")
        files += sorted(episode_folder.glob(FLOOR_MAP_FILES))
        files += [episode_folder / name for name in EPISODE_FILES]
    return files + [folder / name for name in RESULTS]


def _remove_empty_folders(folder: Path, episodes: Iterable[str]) -> None:
    for episode in episodes:
        remove_abandoned_staging(folder / "episodes" / Path(episode).name)
        remove_if_empty(folder / "episodes" / Path(episode).name)
    remove_if_empty(folder / "episodes")
