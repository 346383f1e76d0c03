"""`explore map` loses nobody's files."""

import pytest

from exploration.cli import main
from exploration.runtime.locks import locked
from mapper.io.ros_map import read_ros_map
from tests.support.recordings import record


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    return record(tmp_path_factory.mktemp("recording"))


def explore_map(recording, out, *options):
    return main(["map", str(recording), "--out", str(out), "--up", "z", "--floor", "0", "--trust-poses", *options])


def test_an_edited_map_is_replaced_only_with_overwrite(recording, tmp_path, capsys):
    assert explore_map(recording, tmp_path) == 0
    image = tmp_path / "map.pgm"
    edited = image.read_bytes()[:-1] + b"\1"
    image.write_bytes(edited)
    assert explore_map(recording, tmp_path) == 2
    assert "map.pgm has changed" in capsys.readouterr().err
    assert image.read_bytes() == edited
    assert explore_map(recording, tmp_path, "--overwrite", "--resolution", "0.1") == 0
    assert read_ros_map(tmp_path / "map.yaml").resolution_m == 0.1


@pytest.mark.parametrize("name", ["floor.json", "map.yaml", "map.pgm", "map.png", "trajectory.txt"])
def test_a_users_file_of_the_same_name_is_kept(recording, tmp_path, capsys, name):
    (tmp_path / name).write_text("mine")
    assert explore_map(recording, tmp_path) == 2
    assert name in capsys.readouterr().err
    assert {file.name: file.read_text() for file in tmp_path.glob("[!.]*")} == {name: "mine"}


def test_a_folder_that_is_in_use_is_refused(recording, tmp_path, capsys):
    with locked(tmp_path):
        assert explore_map(recording, tmp_path, "--overwrite") == 2
    assert "in use" in capsys.readouterr().err
    assert not (tmp_path / "map.yaml").exists()


def test_a_mistyped_recording_leaves_no_folder(tmp_path):
    assert explore_map(tmp_path / "missing", tmp_path / "out") == 2
    assert not (tmp_path / "out").exists()
