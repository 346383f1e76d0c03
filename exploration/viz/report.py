"""The page report.html: a single file, with its images, data and scripts inside, that opens offline."""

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
from exploration.viz.palette import CELL_RGB, COLOUR_INDEX, DEPTH_RGB, OVERLAY_COLOURS, ROBOT_COLOURS, cell_names

_PAGE_FOLDER = Path(__file__).with_name("page")
#: These are joined into one script, so each may use what the earlier ones define.
_SCRIPTS = ("unpack.js", "drawing.js", "panels.js", "player.js", "table.js")
#: The metrics in the table of episodes, if the evaluation has them.
_EPISODE_COLUMNS = (
    "success",
    "spl",
    "distance_to_goal_m",
    "coverage",
    "coverage_auc",
    "steps_to_90",
    "map_accuracy_m2",
    "map_error_m2",
    "pose_error_m",
    "overlap",
    "collisions",
    "path_m",
    "steps",
)


def evaluation_page(
    evaluation: Evaluation, order: Sequence[int], curves_png: bytes, packed_episodes: Mapping[int, Mapping[str, Any]]
) -> bytes:
    """Return the report of an evaluation: its summary, curves, player and table of episodes.

    Args:
        evaluation: the evaluation.
        order: the indices of the episodes, in the order of the table.
        curves_png: the image of the mean curves.
        packed_episodes: the result of `pack` for each episode that can be played, by the episode's index.
    """
    summary = evaluation.summary
    config = evaluation.config
    num_scenes = len({place["scene"] for place in summary["places"].values()})
    facts = (
        f"{counted(len(order), 'episode')} of up to {counted(summary['steps'], 'step')} "
        f"in {counted(num_scenes, 'scene')}. {_about_intervals(len(order), num_scenes)} "
        f"Task: {config.ENV.TASK}; noise: {config.ENV.NOISE}; backend: {config.ENV.BACKEND}"
    )
    stalled_notice = ""
    if summary["stalled"]:
        stalled_notice = f'<p class="flag">{len(summary["stalled"])} stalled, and count in every mean.</p>'
    data_elements = [_json_element("palette", _player_palette())]
    data_elements += [_json_element(f"episode-{index}", packed) for index, packed in packed_episodes.items()]

    body = Template(_read_page_file("evaluation.html")).substitute(
        facts=escape(facts),
        stalled=stalled_notice,
        summary=_html_table(summary_rows(summary["metrics"])),
        groups="".join(_html_table(rows) for rows in group_tables(summary)),
        curves=_image_element(curves_png, "Mean curves, with their 95% intervals"),
        episodes=_episode_table(evaluation, order),
        config=_folded_config(summary["config"]),
        data="\n".join(data_elements),
        script="\n".join(_read_page_file(name) for name in _SCRIPTS),
    )
    return _page(summary["agent"], body)


def returns_page(evaluation: Evaluation, curves_png: bytes) -> bytes:
    """Return the report of an evaluation in a Gymnasium environment, which has no maps and so no player."""
    summary = evaluation.summary
    num_episodes = len(evaluation.episodes)
    about_intervals = _about_intervals(num_episodes, num_scenes=1)
    facts = f"{counted(num_episodes, 'episode')} of {evaluation.config.GYM.ID}. {about_intervals}"
    parts = [
        f'<p class="muted">{escape(facts)}</p>',
        _html_table(summary_rows(summary["metrics"])),
        _image_element(curves_png, "The mean return"),
        _folded_config(summary["config"]),
    ]
    return _page(summary["agent"], "\n".join(parts))


def training_page(run: Path, curves_png: bytes, config_text: str) -> bytes:
    """Return the report of a training run: its curves and its config."""
    parts = [_image_element(curves_png, "Training curves"), _folded_config(config_text)]
    return _page(run.resolve().name, "\n".join(parts))


def _page(title: str, body: str) -> bytes:
    template = Template(_read_page_file("report.html"))
    page = template.substitute(title=escape(title), style=_read_page_file("report.css"), body=body)
    return page.encode(errors="replace")  # A path may hold bytes that are not text.


def _player_palette() -> dict[str, Any]:
    """Return the colours and the scale with which the player draws every episode."""
    return {
        "cells": CELL_RGB.tolist(),
        "colourIndex": COLOUR_INDEX.tolist(),
        "depth": DEPTH_RGB.tolist(),
        "overlays": OVERLAY_COLOURS,
        "robots": ROBOT_COLOURS,
        "cellNames": {"mapped": cell_names(mapped=True), "seen": cell_names(mapped=False)},
        "cellM": CELL_M,
    }


def _about_intervals(num_episodes: int, num_scenes: int) -> str:
    if num_episodes == 1:
        return "One episode gives no interval, except for a rate."
    resampled = "scenes" if num_scenes > 1 else "episodes"
    return f"Intervals are 95%, over {resampled}."


def _episode_table(evaluation: Evaluation, order: Sequence[int]) -> str:
    """Return the table that page/table.js makes sortable. It sorts by a cell's `data-value`, if there is one."""
    places = evaluation.summary["places"]
    numbers = {"explorable_m2": np.array([place["explorable_m2"] for place in places.values()])}
    numbers.update({name: evaluation.values[name] for name in _EPISODE_COLUMNS if name in evaluation.values})
    number_columns = [_number_cells(values) for values in numbers.values()]

    rows = []
    for index in order:
        episode = evaluation.episodes[index]
        stalled = evaluation.values["stalled"][index]
        cells = [
            f"<td>{escape(episode)}</td>",
            f"<td>{escape(places[episode]['scene'])}</td>",
            f'<td class="flag" data-value="{stalled:g}">{"stalled" if stalled else ""}</td>',
        ]
        cells += [column[index] for column in number_columns]
        rows.append(f'<tr data-episode="{index}" tabindex="0">{"".join(cells)}</tr>\n')
    headings = "".join(f"<th><button>{name}</button></th>" for name in ("episode", "scene", "stalled", *numbers))
    return f'<table id="episodes"><thead><tr>{headings}</tr></thead>\n<tbody>\n{"".join(rows)}</tbody></table>'


def _number_cells(values: np.ndarray) -> list[str]:
    """Return a table cell for each value, all with the same number of decimals. NaN is shown as "never"."""
    known = values[~np.isnan(values)]
    if (known == known.round()).all():
        decimals = 0
    elif known.max() < 10:
        decimals = 3
    else:
        decimals = 1
    cells = []
    for value in values:
        if np.isnan(value):
            cells.append('<td data-value="Infinity">never</td>')
        else:
            cells.append(f'<td data-value="{value:.7g}">{value:.{decimals}f}</td>')
    return cells


def _html_table(rows: Sequence[Mapping[str, str]]) -> str:
    return tabulate(rows, headers="keys", tablefmt="html", disable_numparse=True)


def _folded_config(config_text: str) -> str:
    return f"<details><summary>Config</summary><pre>{escape(config_text)}</pre></details>"


def _json_element(element_id: str, content: Mapping[str, Any]) -> str:
    # "<" is escaped, so that no name in the content can end the element.
    text = json.dumps(content, separators=(",", ":")).replace("<", "\\u003c")
    return f'<script type="application/json" id="{element_id}">{text}</script>'


def _image_element(png: bytes, description: str) -> str:
    return f'<img alt="{description}" src="data:image/png;base64,{base64.b64encode(png).decode()}">'


def _read_page_file(name: str) -> str:
    return (_PAGE_FOLDER / name).read_text(encoding="utf-8")
