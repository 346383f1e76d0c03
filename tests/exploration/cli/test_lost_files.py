"""No command replaces or deletes a file that it did not write, or that has changed since."""

import json
import shutil
from dataclasses import replace

import pytest

from exploration.cli import main
from exploration.evaluation.files import read_evaluation
from exploration.runtime.checkpoints import BEST, load_checkpoint
from tests.support.evaluating import evaluate
from tests.support.worlds import TINY

EVAL = ["eval", "frontier", "--scenes", "generated:val:1", "--episodes", 1, "--steps", 2]
USERS_CONTENT = b"a week's work"


def explore(*words):
    return main([str(word) for word in words])


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != ".lock"}


def put_users_file(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(USERS_CONTENT)
    return path


def without_records(folder):
    """Make the folder one that the first release could have written."""
    for record in folder.rglob(".explore-written"):
        record.unlink()


def assert_refused(capsys, folder, words, message):
    before = contents(folder)
    assert explore(*words) == 2
    assert message in capsys.readouterr().err
    assert contents(folder) == before


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    folder = tmp_path_factory.mktemp("drawn")
    assert explore(*EVAL, "--out", folder) == 0
    assert explore("viz", folder, "--no-video") == 0
    return folder


@pytest.fixture
def out(drawn, tmp_path):
    """An evaluation with its pictures."""
    return shutil.copytree(drawn, tmp_path / "out")


def test_eval_deletes_the_pictures_of_its_earlier_results_and_nothing_of_the_users(out):
    shutil.copytree(out / "episodes/val_0-0", out / "episodes/val_0-0-kept")
    names = (".next/page.js", "report.html", "curves.png", "episodes/val_0-0/figure.pdf", "episodes/mine/steps.csv")
    users_files = [put_users_file(out / name) for name in names]
    assert explore(*EVAL, "--out", out) == 0
    assert [path.read_bytes() for path in users_files] == [USERS_CONTENT] * len(names)
    assert (out / "episodes/val_0-0-kept/map.pgm").exists()
    assert not (out / "curves.pdf").exists()
    assert not (out / "episodes/val_0-0/map.png").exists()


def test_eval_leaves_nothing_of_its_work_behind(out):
    assert explore(*EVAL, "--out", out) == 0
    names = {path.name for path in out.iterdir()} - {".lock", ".explore-written"}
    assert names == {"episodes", "episodes.csv", "curves.csv", "summary.json"}


@pytest.mark.parametrize("name", ["curves.csv", "episodes/val_0-0/map.pgm", ".next/summary.json", "unfinished.json"])
def test_eval_replaces_an_edited_result_only_with_overwrite(out, capsys, name):
    put_users_file(out / name)
    assert_refused(capsys, out, [*EVAL, "--out", out], str(out / name))
    assert explore(*EVAL, "--out", out, "--overwrite") == 0
    assert USERS_CONTENT not in contents(out).values()


@pytest.mark.parametrize(
    "name", ["report.html", "curves.pdf", "episodes/val_0-0/map.png", "episodes/val_0-0/video.gif"]
)
def test_viz_refuses_a_picture_of_the_users_before_it_draws_any(out, capsys, name):
    put_users_file(out / name)
    assert_refused(capsys, out, ["viz", out], str(out / name))


def test_viz_leaves_the_pictures_in_a_run_folder_alone(tiny_run, tmp_path, capsys):
    run = shutil.copytree(tiny_run, tmp_path / "run")
    put_users_file(run / "curves.png")
    assert_refused(capsys, run, ["viz", run], "curves.png")


def test_viz_draws_over_its_own_pictures_and_with_overwrite_over_others(tmp_path):
    assert explore(*EVAL, "--out", tmp_path, "EVAL.VIEWS", 0) == 0
    put_users_file(tmp_path / "report.html")
    assert explore("viz", tmp_path, "--overwrite") == 0
    assert explore("viz", tmp_path) == 0


def test_compare_leaves_the_figures_of_a_paper_alone(drawn, out, tmp_path, capsys):
    words = ["compare", drawn, out, "--out", tmp_path / "paper"]
    put_users_file(tmp_path / "paper/curves.pdf")
    assert_refused(capsys, tmp_path, words, "curves.pdf exists")
    assert explore(*words, "--overwrite") == 0
    assert explore(*words) == 0
    put_users_file(tmp_path / "paper/comparison.tex")
    assert_refused(capsys, tmp_path, words, "comparison.tex has changed")


@pytest.mark.parametrize("kind", ["png", "glb"])
def test_scene_replaces_its_own_file_and_no_other_floor_plan(tmp_path, capsys, kind):
    words = ["scene", "generated:val/0", f"--{kind}", put_users_file(tmp_path / f"plan.{kind}")]
    assert_refused(capsys, tmp_path, words, f"plan.{kind} exists")
    assert explore(*words, "--overwrite") == 0
    assert explore(*words) == 0


@pytest.mark.parametrize("name", ["val.json.gz", "scenes/val/0.glb"])
def test_episodes_replaces_neither_an_episode_file_nor_a_scene(tmp_path, capsys, name):
    put_users_file(tmp_path / name)
    words = ["episodes", "frontier", "--out", tmp_path / "val.json.gz", "--scenes", "generated:val:1"]
    assert_refused(capsys, tmp_path, words, f"{name} exists")


def test_an_evaluation_of_the_first_release_opens_and_is_replaced_only_with_overwrite(drawn, tmp_path, capsys):
    out = tmp_path / "old"
    _, summary = evaluate(out, *EVAL[2:], "EVAL.VIEWS", 0)
    summary.pop("inputs", None)
    for entry in summary["metrics"].values():
        entry["ci95"] = entry["ci95"] or [entry["mean"]] * 2
    (out / "summary.json").write_text(json.dumps(summary))
    without_records(out)

    assert read_evaluation(out).summary["metrics"]["coverage"]["ci95"] is None
    assert explore("compare", drawn, out, "--json") == 0
    assert explore("viz", out) == 0
    words = [*EVAL, "--out", out, "EVAL.VIEWS", 0]
    assert_refused(capsys, out, words, "an earlier release made it")
    assert explore(*words, "--overwrite") == 0


def training(run, *keys):
    return ["train", "occant_depth", "--out", run, *TINY, *keys]


@pytest.mark.parametrize("name", ["checkpoints/best.pt", "checkpoints/step-000000000001.pt", "checkpoints/at-5.pt"])
def test_a_new_run_does_not_start_among_other_checkpoints(tmp_path, capsys, name):
    put_users_file(tmp_path / name)
    assert_refused(capsys, tmp_path, training(tmp_path), name)


@pytest.mark.parametrize("name", ["config.yaml", BEST, "checkpoints/step-000000000100.pt", "checkpoints/at-100.pt"])
def test_a_run_is_not_resumed_over_an_edited_file(tiny_run, tmp_path, capsys, name):
    run = shutil.copytree(tiny_run, tmp_path / "run")
    put_users_file(run / name)
    words = training(run, "TRAIN.TOTAL_STEPS", 100, "TRAIN.CHECKPOINT_STEPS", "[100]")
    assert_refused(capsys, run, words, str(run / name))


@pytest.mark.parametrize("first_release", [False, True])
def test_a_run_deletes_its_own_old_checkpoints_and_no_others(tiny_run, tmp_path, first_release):
    run = shutil.copytree(tiny_run, tmp_path / "run")
    if first_release:
        without_records(run)
    users_file = run / "checkpoints/step-000000000001.pt"
    replace(load_checkpoint(run), path=users_file, config_text="SEED: 7").save()
    keys = ["TRAIN.TOTAL_STEPS", 120, "TRAIN.CHECKPOINT_PERIOD", 1, "TRAIN.KEEP_CHECKPOINTS", 1]
    assert explore(*training(run, *keys)) == 0
    assert sorted(int(path.stem.removeprefix("step-")) for path in run.glob("checkpoints/step-*")) == [1, 100, 120]
