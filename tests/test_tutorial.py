"""The tutorial's files and commands are taken from its page and run in order, at a small size."""

import re
import shlex
import shutil
import subprocess

import pytest

from exploration.cli import main
from exploration.runtime.checkpoints import load_checkpoint
from tests.support.evaluating import table
from tests.support.plugins import forgetting_plugins
from tests.support.worlds import ROOT, TINY, logged

PAGE = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")
FILES = dict(re.findall(r"```(?:python|yaml|latex)\n[#%] (\S+)\n(.*?)```", PAGE, re.DOTALL))
COMMANDS = [shlex.split(block.replace("\\\n", " ")) for block in re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL)]
SMALLER_VALUES = {"--scenes": "generated:val/0", "--episodes": "2", "--steps": "10", "--workers": "1"}
SHORT_TRAINING = [*map(str, TINY), "TRAIN.TOTAL_STEPS", "40", "ENV.SCENES", "generated:train/0"]
MORE_WORDS = {"train": SHORT_TRAINING, "sweep": SHORT_TRAINING, "viz": ["--no-video"]}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The reader's folder, after every `explore` command of the tutorial."""
    folder = tmp_path_factory.mktemp("tutorial")
    for name, text in FILES.items():
        (folder / name).write_text(text, encoding="utf-8")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        for command in COMMANDS[:-1]:
            words = [SMALLER_VALUES.get(before, word) for before, word in zip(command, command[1:])]
            with forgetting_plugins():  # Each command starts as a new process would.
                assert main([*words, *MORE_WORDS.get(words[0], [])]) == 0, command
    return folder


@pytest.mark.parametrize("name", ["own_network.py", "own_training_reward.py"])
def test_the_listings_are_the_examples(name):
    assert (ROOT / "examples" / name).read_text(encoding="utf-8").endswith(f'"""\n\n{FILES[name]}')


def test_the_sweep_trains_each_bonus_and_seed_and_evaluates_all_on_the_same_episodes(folder):
    sweep = folder / "runs/tutorial/sweep"
    rows = table(sweep / "sweep.csv")
    assert [(row["NOVELTY.BONUS"], row["seed"]) for row in rows] == [(b, s) for b in ("0", "0.1", "1") for s in "01"]
    runs = [sweep / "training" / row["folder"] for row in rows]
    first_rewards = [next(entry["global/reward"] for entry in logged(run) if "global/reward" in entry) for run in runs]
    assert first_rewards[0] < first_rewards[2] < first_rewards[4]
    assert first_rewards[0] != first_rewards[1]
    assert load_checkpoint(runs[0]).plugins == ("own_network.py", "own_training_reward.py")
    assert all(row["difference"] for row in table(sweep / "means.csv") if row["NOVELTY.BONUS"] != "0")


def test_the_paper_finds_its_tables_and_figures(folder):
    for path in re.findall(r"\{(runs/.*?)\}", FILES["paper.tex"]):
        assert (folder / path).stat().st_size > 0
    lines = (folder / "runs/tutorial/comparison/comparison.tex").read_text().splitlines()
    assert r"\pm" in next(line for line in lines if line.startswith("With novelty &"))


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex, with booktabs, geometry and graphicx")
def test_the_paper_compiles(folder):
    result = subprocess.run(COMMANDS[-1], cwd=folder, stdin=subprocess.DEVNULL, capture_output=True)
    assert result.returncode == 0, result.stdout[-2000:]
    assert b"Overfull" not in result.stdout
