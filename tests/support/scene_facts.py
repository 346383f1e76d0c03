"""Asking about a scene: what `explore scene` says of its file, and what stands at a point of it."""

import json

import numpy as np

from exploration.cli import main
from exploration.sim.scene import CELL_M
from mapper.frames import cell_of, into_frame


def scene_facts(capsys, *arguments):
    """Run `explore scene --json` with these arguments, and return what it prints."""
    assert main(["scene", *map(str, arguments), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def height_cm_at(scene, x, y):
    """Return the height of the cell at a point, which is in metres in the scene's own frame."""
    column, row = cell_of(into_frame(scene.origin, np.array([x, y])), CELL_M)
    return scene.height_cm[row, column]
