"""Map completion predicts the swept cells, in the right place, and only where that is expected to gain."""

from dataclasses import replace
from unittest import mock

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

from exploration.builders.agents import build_agent
from exploration.builders.stored import open_agent
from exploration.config import load_config
from exploration.sim.generation.generator import generate
from exploration.training.algorithms.replay_buffer import ReplayBuffer
from exploration.training.run import open_run
from mapper.completion.network import SOLID, CompletionNetwork
from mapper.completion.sweeping import sweep
from mapper.completion.tiles import UNOBSERVED, wall_direction
from mapper.frames import into_frame
from mapper.grid.grids import ANTICIPATED_EXPLORED, SWEPT, Grids
from mapper.grid.occupancy import FREE, OCCUPIED, PREDICTED_FREE, PREDICTED_OCCUPIED, UNKNOWN
from mapper.grid.registration import view_windows
from tests.support.worlds import ONE, TINY, Fixed, build, run, run_each

TWO_ROOMS = build(7, 5, [(0.5, 0.5, 3, 4.5), (3.2, 0.5, 6.5, 4.5), (3, 4, 3.2, 4.5)])
COMPLETING = ("MAPPER.ANTICIPATOR", "completion", "MAPPER.ANTICIPATE_EVERY", 3, "MAPPER.WIDTH", 3)
IN_WINDOW = ("MAPPER.METHOD", "window")


class Scripted(torch.nn.Module):
    """Stands in for the network. `logits_of` returns the logits [(free, occupied), y, x] of a tile."""

    def __init__(self, logits_of):
        super().__init__()
        self.logits_of = logits_of

    def forward(self, tiles):
        logits = torch.tensor(np.stack([self.logits_of(tile) for tile in tiles.numpy()]), dtype=torch.float32)
        return logits.unflatten(3, (-1, 4)).unflatten(2, (-1, 4)).permute(0, 2, 4, 1, 3, 5).contiguous()


def predicting(logits_of):
    """Return a function that gives an agent a scripted completion network."""

    def change(agent):
        agent.mapper.completer = replace(agent.mapper.completer, network=Scripted(logits_of))
        return agent

    return change


def everywhere(free, occupied):
    """Return `predicting` for a network that gives every cell these two probabilities."""
    logits = np.log([free, occupied]) - np.log(1 - free - occupied)
    return predicting(lambda tile: np.broadcast_to(logits[:, None, None], (2, *tile.shape)))


@given(st.floats(-0.75, 0.75), st.integers(0, 3))
def test_the_direction_of_walls_is_found_within_a_degree_and_a_half(angle, quarter_turns):
    classes = np.full((200, 220), FREE, np.uint8)
    room = cv2.boxPoints(((110, 100), (140, 90), np.degrees(angle) + 90 * quarter_turns))
    cv2.polylines(classes, [np.int32(16 * room)], True, OCCUPIED, shift=4)
    assert wall_direction(classes) == pytest.approx(angle, abs=np.radians(1.5))


@given(st.floats(-9, 9), st.floats(-9, 9), st.floats(-3.14, 3.14))
def test_the_swept_cells_are_those_whose_centres_lie_in_the_egocentric_window(x, y, yaw):
    grids = Grids(1, 0.05)
    poses = np.array([[x, y, yaw]])
    swept = np.zeros((1, 4), np.int64)
    grids.make_room(ONE, view_windows(poses, 65, 0.05))
    sweep(grids, poses, 65, ONE, swept)
    marked = grids.layers[0][ANTICIPATED_EXPLORED] > 0
    cells = np.stack(np.indices(marked.shape)[::-1], -1) + grids.extents[0, :2]
    offsets_m = np.abs(into_frame(poses[0], (cells + 0.5) * 0.05) - [1.625, 0]).max(-1)
    assert marked[offsets_m < 1.6249].all()
    assert not marked[offsets_m > 1.6251].any()
    assert swept[0].tolist() == [*cells[marked].min(0), *cells[marked].max(0) + 1]


@pytest.mark.parametrize(
    ("free", "occupied", "caution", "prediction"),
    [
        (0.6, 0.1, 1, PREDICTED_FREE),
        (0.4, 0.1, 1, None),
        (0.4, 0.1, 0.3, PREDICTED_FREE),
        (0.3, 0.6, 0.3, PREDICTED_OCCUPIED),
        (0.01, 0.3, 1, PREDICTED_OCCUPIED),
        (0.01, 0.1, 0, PREDICTED_FREE),
        (0.01, 0.1, 0.3, None),
    ],
)
def test_a_prediction_fills_the_window_if_its_expected_score_is_positive(free, occupied, caution, prediction):
    keys = [*COMPLETING, *IN_WINDOW, "MAPPER.CAUTION", caution]
    cells = run(TWO_ROOMS, (2.3, 2.2, 0.05), 1, keys, change_agent=everywhere(free, occupied))["map"].cells
    assert set(cells[cells > OCCUPIED].tolist()) == {prediction} - {None}
    assert prediction is None or (cells > UNKNOWN).sum() == pytest.approx(65**2, rel=0.04)


@pytest.mark.parametrize("yaw", [0.0, 0.4, -2.0])
def test_predictions_land_where_the_network_put_them_in_its_tile(yaw):
    def thickened_walls(tile):
        near = cv2.dilate(np.uint8(tile == OCCUPIED), np.ones((7, 7), np.uint8))
        return np.stack([np.full(tile.shape, -9), 18.0 * near - 9])

    cells = run(TWO_ROOMS, (2, 2.2, yaw), 12, COMPLETING, change_agent=predicting(thickened_walls))["map"].cells
    away = cv2.distanceTransform(np.uint8(cells != OCCUPIED), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    assert (cells == PREDICTED_OCCUPIED).sum() > 2 * (cells == OCCUPIED).sum() > 100
    assert away[cells == PREDICTED_OCCUPIED].max() < 5.5


@pytest.mark.parametrize(("sensor", "window_m"), [("camera", 3.25), ("lidar", 6.5)])
def test_a_long_drive_is_completed_before_it_is_due(sensor, window_m):
    config = load_config(
        "frontier", [*COMPLETING, *IN_WINDOW, "MAPPER.ANTICIPATE_EVERY", 1000, "ENV.RANGE_SENSOR", sensor]
    )
    mapper = everywhere(0.9, 0.05)(build_agent(config)).mapper
    state = mapper.new_state()
    camera = mapper.projector.sensor
    depth = np.ones((1, camera.height, camera.width), np.float32)
    for x in np.arange(0, 3 * window_m + 0.6, 0.25):
        mapper.update(state, {"depth": depth, "odometry": np.array([[x, 0, 0]])}, np.zeros(1), ONE)
    assert np.count_nonzero(state.grids.snapshot(0).cells) * 0.05**2 == pytest.approx(4 * window_m**2, rel=0.05)


def test_a_later_prediction_withdraws_an_earlier_one():
    logits = iter([9, -9])
    fickle = predicting(lambda tile: np.full((2, *tile.shape), next(logits)))
    assert run(TWO_ROOMS, (2.3, 2.2, 0.05), 3, COMPLETING, change_agent=fickle)["map"].cells.max() == OCCUPIED


@pytest.mark.parametrize(
    "keys", [(), ("ENV.NUM_AGENTS", 2), ("ENV.NUM_AGENTS", 2, "TEAM.SHARED_MAP", False), ("ENV.RANGE_SENSOR", "lidar")]
)
def test_no_cell_changes_outside_the_windows_of_an_update(keys):
    rng = np.random.default_rng(0)
    agent = build_agent(load_config("frontier", [*COMPLETING, *keys, "DEVICE", "cpu"]))
    mapper = predicting(lambda tile: rng.normal(0, 3, (2, *tile.shape)))(agent).mapper
    rows = np.arange(mapper.team_size)
    camera = mapper.projector.sensor
    everything = np.array([-240, -240, 240, 240])
    state = mapper.new_state(len(rows))
    state.merged.make_room(rows, np.tile(everything, (len(rows), 1)))
    for _ in range(7):
        before = state.merged.part(0, everything).copy()
        depth = np.ones((len(rows), camera.height, camera.width), np.float32)
        observation = {"depth": depth, "odometry": rng.uniform(-2, 2, (len(rows), 3))}
        windows = mapper.update(state, observation, np.zeros(len(rows)), rows).windows
        changed = (state.merged.part(0, everything).clip(SWEPT) != before.clip(SWEPT)).any(0)
        for x0, y0, x1, y1 in windows + 240:
            changed[y0:y1, x0:x1] = False
        assert not changed.any()
    assert (state.merged.snapshot(0).cells == PREDICTED_FREE).sum() > 1000


@pytest.mark.parametrize("cells", [32, 44])
def test_the_loss_is_the_cross_entropy_of_the_labelled_cells(cells):
    torch.manual_seed(0)
    network = CompletionNetwork(width=6, patch=4, levels=2)
    tiles, labels = torch.randint(4, (2, 3, cells, cells), dtype=torch.uint8)
    labels[:, :17] = UNKNOWN
    free, occupied = network(tiles).permute(3, 0, 1, 4, 2, 5).reshape(2, 3, cells, cells)
    by_label = torch.stack([torch.full_like(free, -1e9), free, occupied, torch.zeros_like(free)], 1)
    torch.testing.assert_close(network.loss(tiles, labels), F.cross_entropy(by_label, labels.long(), ignore_index=0))
    assert network.loss(tiles, torch.full_like(labels, UNKNOWN)) == 0


@pytest.mark.parametrize("patch", [4, 8])
def test_each_patch_is_embedded_from_its_free_and_occupied_cells(patch):
    """Blank and free patches take a shortcut, which must show neither in the logits nor in the gradient."""
    torch.manual_seed(0)
    network = CompletionNetwork(width=6, patch=patch, levels=1)
    tiles = torch.randint(4, (2, 32, 32), dtype=torch.uint8)
    tiles[:, :9], tiles[:, 15:25], tiles[0, :, :8], tiles[1, :, :8] = UNKNOWN, FREE, UNOBSERVED, OCCUPIED
    one_hot = torch.stack([tiles == FREE, tiles == OCCUPIED], 1).float()
    as_convolution = network.embed.weight.view(-1, 2, patch, patch)
    expected = F.conv2d(one_hot, as_convolution, network.embed.bias, stride=patch).relu()

    shown = []
    network.first.register_forward_pre_hook(lambda _, inputs: shown.extend(inputs))
    network(tiles)
    torch.testing.assert_close(shown[0], expected)
    gradients = [torch.autograd.grad(each.square().mean(), network.embed.weight) for each in (shown[0], expected)]
    torch.testing.assert_close(*gradients)


def test_labels_cover_the_hidden_cells_and_fit_what_was_seen(tmp_path):
    """Behind a wall's surface come two more of its cells, and only then its interior."""
    with (
        mock.patch.object(ReplayBuffer, "add") as add,
        open_run(load_config("occant_depth", TINY), tmp_path) as trainer,
    ):
        trainer.collector.collect()
    tiles, labels = (np.concatenate([call.args[0][name] for call in add.call_args_list]) for name in ("tile", "hidden"))
    assert np.array_equal(labels > UNKNOWN, tiles == UNOBSERVED)

    def label_shares_beside(cell_class):
        kernel = np.ones((3, 3))
        found = np.concatenate(
            [label[cv2.dilate(np.uint8(tile == cell_class), kernel) > 0] for tile, label in zip(tiles, labels)]
        )
        return np.bincount(found, minlength=4) / np.count_nonzero(found)

    beside_free = label_shares_beside(FREE)
    beside_occupied = label_shares_beside(OCCUPIED)
    assert beside_free[FREE] > 0.75
    assert beside_occupied[OCCUPIED] > 0.65
    assert beside_free[SOLID] + beside_occupied[SOLID] < 0.05


def test_the_shipped_network_adds_much_to_the_map_and_little_to_its_error():
    shipped = open_agent("occant_depth", ["DEVICE", "cpu"])[1].mapper
    scenes = [Fixed(generate("val", number)) for number in range(3)]
    plain = list(run_each(scenes, 100, IN_WINDOW))
    completed = list(run_each(scenes, 100, IN_WINDOW, change_agent=lambda agent: replace(agent, mapper=shipped)))

    def total(results, metric):
        return sum(result[metric] for result in results)

    assert total(completed, "map_accuracy_m2") > 1.1 * total(plain, "map_accuracy_m2")
    assert total(completed, "map_error_m2") < 0.1 * total(completed, "map_accuracy_m2")
