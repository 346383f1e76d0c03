"""report.html: one file that needs nothing else."""

from __future__ import annotations

import base64
import json
from collections.abc import Mapping, Sequence
from html import escape
from pathlib import Path
from string import Template
from typing import Any

import numpy as np
from tabulate import tabulate

from exploration.evaluation.files import Evaluation
from exploration.evaluation.tables import counted, group_tables, summary_rows
from exploration.sim.scene import CELL_M
from exploration.viz.palette import CELL_RGB, DEPTH_RGB, LOOKS, MARKS, ROBOTS, cell_names

_PAGE = Path(__file__).with_name("page")
_COLUMNS = (
    *("success", "spl", "distance_to_goal_m", "coverage", "coverage_auc", "steps_to_90", "map_accuracy_m2"),
    *("map_error_m2", "pose_error_m", "overlap", "collisions", "path_m", "steps"),
)


def evaluation_page(
    evaluation: Evaluation, order: Sequence[int], curves_png: bytes, packed: Mapping[int, Mapping[str, Any]]
) -> bytes:
    """`order` is that of the episodes' table. `packed` has the episodes that can be played."""
    summary, config = evaluation.summary, evaluation.config
    scenes = {place["scene"] for place in summary["places"].values()}
    facts = (
        f"{counted(len(order), 'episode')} of up to {counted(summary['steps'], 'step')} "
        f"in {counted(len(scenes), 'scene')}. {_about_intervals(len(order), len(scenes))} "
        f"Task: {config.ENV.TASK}; noise: {config.ENV.NOISE}; backend: {config.ENV.BACKEND}"
    )
    colours = {
        "cells": CELL_RGB.tolist(),
        "looks": LOOKS.tolist(),
        "depth": DEPTH_RGB.tolist(),
        "marks": MARKS,
        "robots": ROBOTS,
        "names": {"mapped": cell_names(True), "seen": cell_names(False)},
        "cellM": CELL_M,
    }
    body = _template("evaluation.html").substitute(
        facts=escape(facts),
        stalled=f'<p class="flag">{len(summary["stalled"])} stalled, and count in every mean.</p>'
        * bool(summary["stalled"]),
        summary=tabulate(summary_rows(summary["metrics"]), "keys", "html", disable_numparse=True),
        sizes="".join(tabulate(rows, "keys", "html", disable_numparse=True) for rows in group_tables(summary)),
        curves=_image(curves_png, "Mean curves, with their 95% intervals"),
        episodes=_episode_table(evaluation, order),
        config=escape(summary["config"]),
        data="\n".join([_data("colours", colours), *(_data(f"episode-{index}", one) for index, one in packed.items())]),
        script="\n".join((_PAGE / name).read_text(encoding="utf-8") for name in ("player.js", "table.js")),
    )
    return _page(summary["agent"], body)


def returns_page(evaluation: Evaluation, curves_png: bytes) -> bytes:
    """For a Gymnasium environment, which has no maps. Videos stay in the episodes' folders."""
    summary = evaluation.summary
    table = tabulate(summary_rows(summary["metrics"]), "keys", "html", disable_numparse=True)
    episodes = len(evaluation.episodes)
    facts = f"{counted(episodes, 'episode')} of {evaluation.config.GYM.ID}. {_about_intervals(episodes, scenes=1)}"
    body = [
        f'<p class="muted">{escape(facts)}</p>',
        table,
        _image(curves_png, "The mean return"),
        _folded(summary["config"]),
    ]
    return _page(summary["agent"], "\n".join(body))


def _about_intervals(episodes: int, scenes: int) -> str:
    if episodes == 1:
        return "One episode gives no interval, except for a rate."
    return f"Intervals are 95%, over {'scenes' if scenes > 1 else 'episodes'}."


def _folded(config_text: str) -> str:
    return f"<details><summary>Config</summary><pre>{escape(config_text)}</pre></details>"


def training_page(run: Path, curves_png: bytes, config_text: str) -> bytes:
    """For a run: its curves and its config."""
    return _page(run.resolve().name, f"{_image(curves_png, 'Training curves')}\n{_folded(config_text)}")


def _page(title: str, body: str) -> bytes:
    style = (_PAGE / "report.css").read_text(encoding="utf-8")
    page = _template("report.html").substitute(title=escape(title), style=style, body=body)
    return page.encode(errors="replace")


def _episode_table(evaluation: Evaluation, order: Sequence[int]) -> str:
    columns = [name for name in _COLUMNS if name in evaluation.values]
    headings = "".join(
        f"<th><button>{name}</button></th>" for name in ("episode", "scene", "stalled", "explorable_m2", *columns)
    )
    areas_m2 = np.array([place["explorable_m2"] for place in evaluation.summary["places"].values()])
    numbers, rows = [_number_cells(one) for one in (areas_m2, *(evaluation.values[name] for name in columns))], []
    for index in order:
        episode, stalled = evaluation.episodes[index], evaluation.values["stalled"][index]
        place = evaluation.summary["places"][episode]
        cells = [f"<td>{escape(text)}</td>" for text in (episode, place["scene"])]
        cells.append(f'<td class="flag" data-value="{stalled:g}">{"stalled" if stalled else ""}</td>')
        cells += (column[index] for column in numbers)
        rows.append(f'<tr data-episode="{index}" tabindex="0">{"".join(cells)}</tr>\n')
    return f'<table id="episodes"><thead><tr>{headings}</tr></thead>\n<tbody>\n{"".join(rows)}</tbody></table>'


def _number_cells(values: np.ndarray) -> list[str]:
    """All to the same place."""
    known = values[~np.isnan(values)]
    places = 0 if (known == known.round()).all() else 3 if known.max() < 10 else 1
    never = '<td data-value="Infinity">never</td>'
    return [never if np.isnan(one) else f'<td data-value="{one:.7g}">{one:.{places}f}</td>' for one in values]


def _data(name: str, content: Mapping[str, Any]) -> str:
    text = json.dumps(content, separators=(",", ":")).replace("<", "\\u003c")
    return f'<script type="application/json" id="{name}">{text}</script>'


def _image(png: bytes, description: str) -> str:
    return f'<img alt="{description}" src="data:image/png;base64,{base64.b64encode(png).decode()}">'


def _template(name: str) -> Template:
    return Template((_PAGE / name).read_text(encoding="utf-8"))
