"""The page report.html: a single file, with its images, data and scripts inside, that opens offline."""

from __future__ import annotations

import base64
import json
import shlex
from collections.abc import Mapping, Sequence
from html import escape
from pathlib import Path
from string import Template
from typing import Any

from exploration.evaluation.files import Evaluation
from exploration.evaluation.recording import has_recording
from exploration.evaluation.tables import counted, episode_decimals, format_episode_value
from exploration.metrics.descriptions import describe_metric
from exploration.sim.scene import CELL_M
from exploration.viz.outcomes import ACTION_NAMES, Outcome, episode_outcome, find_stalls
from exploration.viz.pages import read_page_file, whole_page
from exploration.viz.palette import (
    CELL_RGB,
    COLOUR_INDEX,
    DEPTH_RGB,
    OVERLAY_COLOURS,
    ROBOT_COLOURS,
    STALL_COLOUR,
    cell_names,
)
from exploration.viz.report_tables import (
    episode_columns,
    episode_table,
    explanation,
    glossary,
    summary_table,
    tables_by_group,
)

#: These are joined into one script, so each may use what the earlier ones define.
_SCRIPTS = (
    "unpack.js",
    "drawing.js",
    "viewport.js",
    "panels.js",
    "timeline.js",
    "address.js",
    "player.js",
    "table.js",
)
#: The metrics that are stated above the player, if the evaluation has them.
_RESULT_METRICS = ("success", "spl", "distance_to_goal_m", "coverage", "collisions")


def evaluation_page(
    evaluation: Evaluation, order: Sequence[int], curves_png: bytes, packed_episodes: Mapping[int, Mapping[str, Any]]
) -> bytes:
    """Return the report of an evaluation: its summary, curves, table of episodes and player.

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

    outcomes = [
        episode_outcome({metric: values[index] for metric, values in evaluation.values.items()}, summary["steps"])
        for index in range(len(order))
    ]
    data_elements = [
        _json_element("palette", _player_palette()),
        _json_element("metrics", _metric_formats(evaluation)),
        _json_element("accounts", _episode_accounts(evaluation, outcomes, packed_episodes)),
        *(_json_element(f"episode-{index}", packed) for index, packed in packed_episodes.items()),
    ]
    body = Template(read_page_file("evaluation.html")).substitute(
        facts=escape(facts),
        stalled=stalled_notice,
        summary=summary_table(summary["metrics"]),
        groups=tables_by_group(summary),
        curves=_image_element(curves_png, "Mean curves, with their 95% intervals", "curves"),
        glossary=glossary([*summary["metrics"], *episode_columns(evaluation)]),
        ranking="success and SPL" if "success" in evaluation.values else "relative coverage",
        episodes=episode_table(evaluation, order, outcomes),
        config=_folded_config(summary["config"]),
        data="\n".join(data_elements),
        script="\n".join(read_page_file(name) for name in _SCRIPTS),
    )
    return whole_page(summary["agent"], body)


def returns_page(evaluation: Evaluation, curves_png: bytes) -> bytes:
    """Return the report of an evaluation in a Gymnasium environment, which has no maps and so no player."""
    summary = evaluation.summary
    num_episodes = len(evaluation.episodes)
    about_intervals = _about_intervals(num_episodes, num_scenes=1)
    facts = f"{counted(num_episodes, 'episode')} of {evaluation.config.GYM.ID}. {about_intervals}"
    parts = [
        f'<p class="muted">{escape(facts)}</p>',
        summary_table(summary["metrics"]),
        _image_element(curves_png, "The mean return", "curves"),
        glossary(summary["metrics"]),
        _folded_config(summary["config"]),
    ]
    return whole_page(summary["agent"], "\n".join(parts))


def training_page(run: Path, curves_png: bytes, config_text: str) -> bytes:
    """Return the report of a training run: its curves and its config."""
    parts = [_image_element(curves_png, "Training curves", "training"), _folded_config(config_text)]
    return whole_page(run.resolve().name, "\n".join(parts))


def _player_palette() -> dict[str, Any]:
    """Return the colours, the names and the scale with which the player draws every episode."""
    return {
        "cells": CELL_RGB.tolist(),
        "colourIndex": COLOUR_INDEX.tolist(),
        "depth": DEPTH_RGB.tolist(),
        "overlays": OVERLAY_COLOURS,
        "robots": ROBOT_COLOURS,
        "stall": STALL_COLOUR,
        "cellNames": {"mapped": cell_names(mapped=True), "seen": cell_names(mapped=False)},
        "actionNames": list(ACTION_NAMES.items()),
        "cellM": CELL_M,
    }


def _metric_formats(evaluation: Evaluation) -> dict[str, Any]:
    """Return how the player shows each metric. It has the same decimals as in the table of episodes."""
    formats = {}
    for metric, values in evaluation.values.items():
        description = describe_metric(metric)
        formats[metric] = {
            "title": description.title,
            "explanation": explanation(description),
            "decimals": episode_decimals(metric, values),
        }
    return formats


def _episode_accounts(
    evaluation: Evaluation, outcomes: Sequence[Outcome], packed_episodes: Mapping[int, Mapping[str, Any]]
) -> list[dict[str, Any]]:
    """Return what the page says of each episode, whether or not it can be played."""
    values = evaluation.values
    decimals = {metric: episode_decimals(metric, values[metric]) for metric in _RESULT_METRICS if metric in values}
    accounts = []
    for index, name in enumerate(evaluation.episodes):
        folder = evaluation.folder_of(name)
        stalls = find_stalls(folder) if values["stalled"][index] else []
        account = {
            "name": name,
            "scene": evaluation.summary["places"][name]["scene"],
            "ending": outcomes[index].sentence,
            "results": {metric: format_episode_value(values[metric][index], decimals[metric]) for metric in decimals},
            "stalls": [
                {
                    "robot": stall.robot,
                    "firstStep": stall.first_step,
                    "lastStep": stall.last_step,
                    "text": stall.sentence,
                }
                for stall in stalls
            ],
        }
        if index not in packed_episodes and has_recording(folder):
            account["command"] = shlex.join(["explore", "viz", str(evaluation.folder.resolve()), "--episodes", name])
        accounts.append(account)
    return accounts


def _about_intervals(num_episodes: int, num_scenes: int) -> str:
    if num_episodes == 1:
        return "One episode gives no interval, except for a rate."
    resampled = "scenes" if num_scenes > 1 else "episodes"
    return f"Intervals are 95%, over {resampled}."


def _folded_config(config_text: str) -> str:
    return f"<details><summary>Config</summary><pre>{escape(config_text)}</pre></details>"


def _json_element(element_id: str, content: object) -> str:
    # "<" is escaped, so that no name in the content can end the element.
    text = json.dumps(content, separators=(",", ":")).replace("<", "\\u003c")
    return f'<script type="application/json" id="{element_id}">{text}</script>'


def _image_element(png: bytes, description: str, element_id: str) -> str:
    source = f"data:image/png;base64,{base64.b64encode(png).decode()}"
    return f'<div class="wide"><img id="{element_id}" alt="{description}" src="{source}"></div>'
