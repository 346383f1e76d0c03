"""An evaluation's folder while it is being filled: what may go into it, and how it is finished."""

from __future__ import annotations

import json
import logging
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

from yacs.config import CfgNode

from exploration.config import config_differences, config_from_text, dump_config
from exploration.evaluation.files import EPISODE_FILES, UNFINISHED, read_evaluation
from mapper.errors import InputError
from mapper.writing import write_atomically

logger = logging.getLogger(__name__)

_MAY_CHANGE = ("THREADS", "DEVICE", "ENV.NUM_ENVS", "HABITAT.GPUS", "GYM.PROCESSES")
_ADVICE = "Choose another --out, or add --overwrite."
_RESULTS = ("episodes.csv", "curves.csv", "summary.json")
_PICTURES = ("report.html", "curves.png", "curves.pdf")
_EPISODE_PICTURES = ("map.png", "figure.png", "figure.pdf", "video.webm", "video.gif")


class EvaluationFolder:
    """Files go into `work`. That is the folder itself, unless it holds results, which then stay until `finish`."""

    def __init__(self, out: Path, config: CfgNode, weights: str, overwrite: bool) -> None:
        self._out, self._config, self._weights = out, config, weights
        self.work = out / ".next" if (out / "summary.json").exists() else out
        unfinished = self._unfinished()
        if unfinished is not None and not _changes(unfinished, self._config, self._weights):
            return
        if not overwrite:
            self._refuse_other(unfinished)
        _remove_episodes(self.work)
        write_atomically(self.work / UNFINISHED, json.dumps({"config": dump_config(config), "weights": weights}))

    def finish(self) -> None:
        if self.work != self._out:
            if (self._out / "report.html").exists():
                logger.info("The pictures in %s were of the earlier results. `explore viz` makes new ones.", self._out)
            for name in (*_RESULTS[::-1], *_PICTURES):
                (self._out / name).unlink(missing_ok=True)
            _remove_episodes(self._out)
            # Without a summary the folder itself is the place of work, so a crash from here on is continued there.
            (self.work / UNFINISHED).replace(self._out / UNFINISHED)
            by_episode = (
                path for name in ("video.webm", *EPISODE_FILES[::-1]) for path in self.work.glob(f"episodes/*/{name}")
            )
            for path in [*by_episode, *(self.work / name for name in _RESULTS)]:
                (target := self._out / path.relative_to(self.work)).parent.mkdir(parents=True, exist_ok=True)
                path.replace(target)
        (self._out / UNFINISHED).unlink()
        shutil.rmtree(self._out / ".next", ignore_errors=True)

    def _unfinished(self) -> dict[str, Any] | None:
        try:
            found = json.loads((self.work / UNFINISHED).read_bytes())
            return {"config": str(found["config"]), "weights": found["weights"]}
        except (OSError, ValueError, KeyError, TypeError):
            return None

    def _refuse_other(self, unfinished: dict[str, Any] | None) -> None:
        """The same evaluation may run again. Any other's results would be lost."""
        if unfinished is not None and any(self.work.glob("episodes/*/episode.json")):
            changes = "; ".join(_changes(unfinished, self._config, self._weights)[:4])
            raise InputError(f"{self._out} holds part of another evaluation ({changes}). {_ADVICE}")
        if self.work != self._out:
            if changes := "; ".join(_changes(read_evaluation(self._out).summary, self._config, self._weights)[:4]):
                raise InputError(f"{self._out} holds another evaluation ({changes}). {_ADVICE}")
        elif unfinished is None and (
            any(self._out.glob("episodes/*")) or any((self._out / n).exists() for n in _RESULTS)
        ):
            raise InputError(f"{self._out} holds episodes of something else. {_ADVICE}")


def finished_summary(out: Path, config: CfgNode, weights: str) -> dict[str, Any] | None:
    """If the folder holds this very evaluation."""
    summary = read_evaluation(out).summary if (out / "summary.json").exists() else None
    return summary if summary and not _changes(summary, config, weights) else None


def _changes(earlier: dict[str, Any], config: CfgNode, weights: str) -> list[str]:
    differences = config_differences(config_from_text(earlier["config"], "the earlier evaluation"), config)
    changes = [f"{key} was {old}" for key, (old, _) in differences.items() if key not in _MAY_CHANGE]
    return changes + ["its weights differ, or its class"] * (earlier["weights"] != weights)


def _remove_episodes(folder: Path) -> None:
    """Whatever else the user has put there stays."""
    for steps in list(folder.glob("episodes/*/steps.csv")):
        for name in (*EPISODE_FILES, *_EPISODE_PICTURES):
            steps.with_name(name).unlink(missing_ok=True)
        with suppress(OSError):
            steps.parent.rmdir()
