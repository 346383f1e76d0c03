"""The LaTeX table: its bold type, its alignment and its escaping."""

import shutil
import subprocess
from types import SimpleNamespace

import numpy as np
import pytest

from exploration.evaluation.compare import Difference
from exploration.evaluation.latex import TableRow, escape, latex_table

AWKWARD_NAMES = ['[a] 100% & #1_{x}^~$y$ \\input <b>|`"', "*--é \N{GREEK SMALL LETTER BETA}=1 中\nð"]


def row(name, differences=(), **seed_means):
    agent = SimpleNamespace(
        metrics=list(seed_means),
        values=lambda metric: np.array(seed_means[metric], float)[:, None],
        means_by_seed=lambda values: values.mean(axis=1),
    )
    return TableRow([name], agent, dict(differences))


def cells(table):
    lines = [line.removesuffix(r" \\") for line in table.splitlines() if " & " in line]
    return [line.split(" & ") for line in lines]


def test_the_best_is_bold_by_each_metrics_direction_and_a_column_has_one_precision():
    rows = [
        row("a", coverage=[0.7004], collisions=[12.26], path_m=[1], iou=[0.5]),
        row("b", coverage=[0.6996], collisions=[3], path_m=[2], iou=[0.5]),
        row("c", coverage=[0.25], collisions=[100], path_m=[3]),
    ]
    headings, *body = cells(latex_table(["Agent"], rows, ["coverage", "collisions", "path_m", "iou"]))
    assert headings == [
        "Agent",
        r"Coverage $\uparrow$",
        r"Collisions $\downarrow$",
        "Path length (m)",
        r"IoU $\uparrow$",
    ]
    bold = r"{\fontseries{b}\selectfont %s}"
    assert body == [
        ["a", bold % "0.700", "12.3", "1.000", "0.500"],
        ["b", bold % "0.700", bold % "3.0", "2.000", "0.500"],
        ["c", "0.250", "100.0", "3.000", "--"],
    ]


def test_seeds_give_a_standard_deviation_and_other_rows_keep_its_room():
    difference = Difference(mean=-0.0001, interval=(-0.5, 0.25), won=1, lost=1)
    rows = [row("a", iou=[0.2]), row("b", {"iou": difference}, iou=[0.1, 0.2, 0.3])]
    _, (_, first), (_, second), (_, mean), (_, interval) = cells(latex_table(["Agent"], rows, ["iou"]))
    spread = r"{\scriptsize\,$\pm$\,0.100}"
    assert (first, second) == (rf"0.200\phantom{{{spread}}}", f"0.200{spread}")
    assert mean.startswith("$+$0.000")
    assert "($-$0.500 to $+$0.250)" in interval


def test_a_name_is_printed_as_it_is():
    assert escape("a_b & 5% \\x") == r"a\_b \& 5\% \textbackslash{}x"
    assert escape(AWKWARD_NAMES[1]) == r"{*}-{}-é $\beta$=1 U+4E2D U+00F0"
    assert escape('"deep" ("wide"), 5"') == "``deep'' (``wide''), 5''"


def test_a_tie_is_rounded_as_in_the_other_tables():
    rows = [row("a", path_m=[70.25]), row("b", path_m=[-70.25])]
    assert cells(latex_table(["Agent"], rows, ["path_m"]))[1:] == [["a", "70.3"], ["b", "$-$70.3"]]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex, with the package booktabs")
def test_any_name_compiles(tmp_path):
    names = [*AWKWARD_NAMES, "".join(map(chr, range(0x400)))]
    table = latex_table(["KEY_1"], [row(name, **{"my_metric%": [1]}) for name in names], ["my_metric%"])
    document = f"\\documentclass{{article}}\\usepackage{{booktabs}}\\begin{{document}}\n{table}\\end{{document}}"
    (tmp_path / "paper.tex").write_text(document, encoding="utf-8")
    result = subprocess.run(["pdflatex", "-interaction=nonstopmode", "paper.tex"], cwd=tmp_path, capture_output=True)
    assert result.returncode == 0, result.stdout[-2000:]
