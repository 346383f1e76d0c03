"""Which files of a folder are scenes."""

import cv2
import numpy as np

from exploration.cli import main
from exploration.sim.scene_files import find_scene_files
from tests.support.evaluating import evaluate


def test_a_folder_is_searched_for_maps_and_other_files_are_passed_over(tmp_path):
    (tmp_path / "deep").mkdir()
    files = {
        "deep/a.YML": "image: a.png\norigin: [",
        "b.yaml": "Image: b.png\nresolution: 1",
        "amcl.yaml": "image: a docker image",
        "camera.yaml": "camera: {image: raw, resolution: 1}",
        "list.yaml": "- 1",
        "._b.yaml": "\0",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "deep").rename(tmp_path / ".hidden")
    (tmp_path / "deep").symlink_to(".hidden")
    (tmp_path / "deep/up").symlink_to("..")
    assert find_scene_files(tmp_path) == [tmp_path / "b.yaml", tmp_path / "deep/a.YML"]


def test_bare_images_are_scenes_once_they_have_a_resolution(tmp_path, capsys):
    _, png = cv2.imencode(".png", np.pad(np.full((30, 40), 255, np.uint8), 2))
    png.tofile(tmp_path / "étage 1.PNG")
    assert main(["eval", "frontier", "--out", str(tmp_path / "out"), "--scenes", str(tmp_path)]) == 2
    assert "need --resolution" in capsys.readouterr().err
    for _ in range(2):  # the second time, the maps of the first evaluation are in the folder
        rows, _ = evaluate(tmp_path / "out", "--scenes", tmp_path, "--resolution", 0.1, "--steps", 2, "--episodes", 1)
        assert [float(row["explorable_m2"]) for row in rows] == [12]
