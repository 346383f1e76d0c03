import numpy as np
import pytest

from mapper.grid.occupancy import FREE, UNKNOWN
from policies.planning.costmap import SearchScratch
from policies.planning.dijkstra import begin_dijkstra, end_dijkstra, expand_dijkstra
from policies.planning.layers import BLOCKED, NUM_LAYERS, PENALTY, SEEN
from tests.support.costmaps import scipy_costs

HEIGHT = 60
WIDTH = 70
START = 30 * WIDTH + 35


def cluttered_layers(seed):
    """Return a costmap with an unknown border, in which the share of cells with a penalty doubles with each seed."""
    rng = np.random.default_rng(seed)
    layers = np.ones((NUM_LAYERS, HEIGHT, WIDTH), np.uint8)
    penalties = rng.choice([1, 4, 40, BLOCKED], (HEIGHT, WIDTH))
    layers[PENALTY] = np.where(rng.random((HEIGHT, WIDTH)) < 0.01 * 2**seed, penalties, 0)
    mapped = np.pad(rng.random((HEIGHT - 2, WIDTH - 2)) > 0.01, 1)
    layers[SEEN] = np.where(mapped, FREE, UNKNOWN)
    layers[PENALTY].flat[START] = 0
    layers[SEEN].flat[START] = FREE
    return layers


@pytest.mark.parametrize("seed", range(6))
def test_a_search_that_is_expanded_in_stages_has_scipys_costs_and_leaves_no_trace(seed):
    layers = cluttered_layers(seed)
    expected_costs = scipy_costs(layers[PENALTY], START, closed=(layers[SEEN] == UNKNOWN).ravel())
    scratch = SearchScratch.allocate(HEIGHT * WIDTH)

    state = begin_dijkstra(scratch, START)
    for limit in (0, 95, 200):
        assert expand_dijkstra(state, layers, limit) == ((expected_costs <= limit).sum(), False)
    assert expand_dijkstra(state, layers, 10**6) == (np.isfinite(expected_costs).sum(), True)
    cells, costs, parents = end_dijkstra(state)

    assert (costs == expected_costs[cells]).all()
    is_straight = np.isin(abs(cells - cells[parents]), [1, WIDTH])
    move_costs = np.where(is_straight, 5, 7) * (2.0 + layers[PENALTY].flat[cells])
    assert (costs - costs[parents] == move_costs)[1:].all()
    assert not scratch.per_cell.any()
