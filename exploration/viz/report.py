"""The pictures of an evaluation folder, and the page that shows them."""

from __future__ import annotations

from contextlib import closing
from html import escape
from pathlib import Path
from urllib.parse import quote

import numpy as np
from tabulate import tabulate

from exploration.evaluation.files import read_drawing, read_results
from exploration.evaluation.statistics import summary_rows
from exploration.files import write_atomically
from exploration.progress import Progress
from exploration.viz.curves import coverage_figure
from exploration.viz.maps import episode_figure

_STYLE = """
body { font: 15px sans-serif; max-width: 75em; margin: 2em auto; padding: 0 1em }
img { max-width: 100% }
td, th { padding: .15em .8em; text-align: left }
"""


def write_report(out: Path) -> Path:
    """Write map.png for each episode, coverage.png and report.html. Returns the page's path."""
    rows, summary = read_results(out)
    curves, pictures = [], []
    with closing(Progress("drawing", len(rows), "episode")) as progress:
        for row in rows:
            folder = Path("episodes") / Path(row["episode"]).name
            drawing = read_drawing(out / folder)
            title = f"{row['episode']}: coverage {drawing.coverage[-1]:.1%} after {len(drawing.path_m) - 1} steps"
            episode_figure(drawing, title).savefig(out / folder / "map.png")
            curves.append(drawing.coverage)
            image = f'<img loading="lazy" src="{quote(folder.as_posix())}/map.png" alt="{escape(title)}">'
            pictures.append((drawing.coverage[-1], f"<h3>{escape(row['scene'])}</h3>\n{image}"))
            progress.reach(len(curves))
    coverage_figure({summary["agent"]: np.array(curves)}).savefig(out / "coverage.png")
    page = [
        f'<!doctype html>\n<html lang="en"><meta charset="utf-8"><title>{escape(summary["agent"])}</title>',
        f"<style>{_STYLE}</style>\n<h1>{escape(summary['agent'])}: {summary['episodes']} episodes</h1>",
        '<img src="coverage.png" alt="Coverage over time">',
        tabulate(summary_rows(summary["metrics"]), "keys", "html", disable_numparse=True),
        "<h2>Episodes, lowest coverage first</h2>",
        *(picture for _, picture in sorted(pictures)),
        "</html>\n",
    ]
    write_atomically(out / "report.html", "\n".join(page))
    return out / "report.html"
