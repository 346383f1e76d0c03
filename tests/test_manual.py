"""The manual keeps in step with the code."""

import re
import runpy
import subprocess

import pytest

from exploration.config import load_config
from exploration.training.run import train
from tests.support.worlds import ROOT, TINY, logged

PAGES = {path.resolve(): path.read_text(encoding="utf-8") for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}
_AUXILIARY = ["FLAT.AUX.TASKS", "[cpc_1, inverse_dynamics]", "FLAT.AUX.FUSION", "gate", "FLAT.HINT_WEIGHT", 1]
_VALIDATED = ["VALIDATION.PERIOD", 4, "VALIDATION.SCENES", "generated:val/0", "EVAL.EPISODE_STEPS", 5]
RUNS = [
    ("occant_depth", ["MAPPER.ANTICIPATOR", "rgb", "MAPPER.POSE", "learned", "ENV.NOISE", "rough", *_VALIDATED]),
    ("team", ["LOCAL.POLICY", "learned", "LOCAL.TRAINING", "ppo"]),
    ("pointnav_ddppo", []),
    ("gym_cartpole", ["FLAT.RECURRENCE", "gru", *_AUXILIARY]),
]


def first_columns(page, heading=""):
    text = PAGES[(ROOT / "docs" / page).resolve()].partition(heading or "\n")[2]
    return {name for cell in re.findall(r"^\|([^|]*)\|", text, re.MULTILINE) for name in re.findall("`(.*?)`", cell)}


def test_every_logged_number_is_listed_and_every_listed_one_is_logged(tmp_path):
    names = set()
    for config, keys in RUNS:
        train(load_config(config, [*TINY, *keys]), tmp_path / config)
        names.update(*logged(tmp_path / config))
    metrics = {name.removeprefix("episode/") for name in names if name.startswith("episode/")}
    assert metrics <= first_columns("metrics.md") | first_columns("teams.md")
    training = PAGES[(ROOT / "docs/training.md").resolve()]
    stages = re.findall("`(.*?)`", re.search(r"^\| `time_ms/STAGE` \|(.*)", training, re.MULTILINE)[1])
    placeholders = {
        "METRIC": "|".join(metrics),
        "TASK": "cpc_1|inverse_dynamics",
        "POLICY": "global|local|flat",
        "STAGE": "|".join(stages).replace("PART", r"\w+"),
    }
    listed = {
        re.sub("[A-Z]+", lambda word: f"({placeholders[word[0]]})", name)
        for name in first_columns("training.md", "## Logged numbers")
    }
    assert not [name for name in names if not any(re.fullmatch(pattern, name) for pattern in listed)]
    assert not [pattern for pattern in listed if not any(re.fullmatch(pattern, name) for name in names)]


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_links_lead_to_files_and_headings_that_exist(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page]):
        target = (page.parent / file).resolve() if file else page
        assert target.exists(), file
        headings = re.findall("^#+ (.*)", PAGES.get(target, ""), re.MULTILINE)
        assert anchor in ["", *(re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings)]
    assert page.name == "README.md" or f"(docs/{page.name})" in PAGES[(ROOT / "README.md").resolve()]


def test_one_script_renews_the_results_and_touches_only_the_tables_of_its_command():
    script, page = (
        runpy.run_path(str(ROOT / "tools/maintenance/update_results.py")),
        PAGES[(ROOT / "docs/results.md").resolve()],
    )
    commands = re.findall(r"^`python (tools/[^`]+)`$", page, re.MULTILINE)
    assert all((ROOT / command.split()[0]).exists() for command in commands)
    assert len(set(commands)) == len(commands)
    renewed = page
    for command in commands:
        renewed = script["with_tables"](renewed, command, "\n| new |\n")
    assert renewed.count("| new |") == len(commands)
    assert re.findall(r"^[^|\n].*", renewed, re.MULTILINE) == re.findall(r"^[^|\n].*", page, re.MULTILINE)
    stale = [part.partition("\n")[0] for part in renewed.split("\n## ") if "|---" in part]
    assert stale == ["# Results", "Shipped weights", "Habitat"]


def test_a_stall_keeps_its_table_but_any_other_failure_of_a_command_is_raised(monkeypatch):
    tables_of = runpy.run_path(str(ROOT / "tools/maintenance/update_results.py"))["tables_of"]

    def fail_after_printing(output):
        monkeypatch.setattr(subprocess, "run", lambda words, **_: subprocess.CompletedProcess(words, 1, output))

    fail_after_printing("|  stalled |\n|-------|\n|  1 |\n")
    assert tables_of("check_stalls.py", ROOT) == "\n| stalled |\n|---|\n| 1 |\n"
    with pytest.raises(subprocess.CalledProcessError):
        tables_of("compare_teams.py", ROOT)
    fail_after_printing("")
    with pytest.raises(subprocess.CalledProcessError):
        tables_of("check_stalls.py", ROOT)
