"""The beam search over sequences of moves.

At each depth, every beam tries every move, and the best of those candidates are the next beams. A beam has a board of
the samples that it has covered, so nothing counts twice. Its score is its discounted gain plus the value of where it
stands. Places are (x, y) in the crop's blocks, and gains are numbers of samples.

Three things make it fast. What can be seen from a block is worked out once, when a candidate first gets there. A gain
is a count of bits in a few words. And a beam's first surviving child takes over its board, so few boards are copied.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mapper.kernels import as_signed, inner_kernel, kernel
from policies.goals.lookahead.boards import count_bits, read_column, spill
from policies.goals.lookahead.crop import DOUBTFUL, IMPASSABLE, TIGHT, UNMAPPED
from policies.goals.lookahead.prior import FADING_DEPTHS, Prior, add_heuristic
from policies.goals.lookahead.views import NUM_HEADINGS, WORD_BITS, Views
from policies.goals.lookahead.visibility import Occluders, cast_shadows

#: A sequence of moves, which is known by its last move and by the beam that it continues.
BEAM = np.dtype(
    [
        ("x", np.float32),
        ("y", np.float32),
        ("turns", np.int32),  # the turns to the left since the start, less those to the right
        ("heading", np.int32),  # the index of its view
        ("discount", np.float32),  # the factor on its next gain
        ("gain", np.float32),  # the sum of its discounted gains, less its costs
        ("score", np.float32),
        ("promise", np.float32),  # its score and the prior's heuristic, by which it is pruned
        ("last_gain", np.int32),  # the samples that its last move covered
        ("move", np.int32),
        ("parent", np.int32),
        ("sight", np.int32),  # the index of the mask of what can be seen from its block
        ("board", np.int32),
        ("next_in_crowd", np.int32),
        ("shares_board", np.int32),  # whether an earlier beam has taken over its parent's board
        ("is_seed", np.int32),  # whether it has so far repeated the sequence that the search was seeded with
    ],
    align=True,
)
#: The channels of a field of values. The value of a pose is `MEAN + COSINE * cos(yaw) + SINE * sin(yaw)`.
MEAN, COSINE, SINE = range(3)

_NONE = -1
_DROPPED = np.float32(-1e30)
_CHECK_SPACING_CELLS = 1.3  # an inflated obstacle is thicker than this
_BISECTIONS = 14


class SearchParams(NamedTuple):
    """`LookaheadSettings` and the robot in the kernel's units. All are floats, which makes the call into numba faster.

    Attributes:
        beams: How many beams are kept.
        discount: The factor on later gains for a move of cost 1.
        forward_blocks: The length of the robot's step.
        turn_rad: The angle of its turn.
        stride: The side of a block, in cells.
        block_m: The same in metres.
        crowding: What a candidate loses for each better one in its crowd.
        crowd_blocks: The side of the squares that crowds are in.
        crowd_headings: The number of sectors of headings that crowds are in.
        tight_cost: The cost of a move to a `TIGHT` cell.
    """

    beams: float
    discount: float
    forward_blocks: float
    turn_rad: float
    stride: float
    block_m: float
    crowding: float
    crowd_blocks: float
    crowd_headings: float
    tight_cost: float


class _Sights(NamedTuple):
    """The wanted samples that can be seen from the blocks that candidates have got to.

    Attributes:
        indices: The index of each block's mask, [y, x]. It is 0 until that is known.
        masks: The masks [sight, column].
        num_masks: How many masks are in use, as an array of one number.
    """

    indices: np.ndarray
    masks: np.ndarray
    num_masks: np.ndarray


@kernel
def search_beams(
    occluders: Occluders,
    wanted: np.ndarray,
    values: np.ndarray,
    views: Views,
    moves: np.ndarray,
    repeats: np.ndarray,
    seed: np.ndarray,
    start: np.ndarray,
    params: SearchParams,
    prior: Prior,
) -> np.ndarray:
    """Return the `BEAM` records of the best sequence, one after each move. There are none if no move is possible.

    Args:
        occluders: The crop.
        wanted: The board of the samples that count.
        values: The value of ending in each block, in samples, float32 [y, x, channel].
        views: What the robot has in view at each heading.
        moves: The `MOVE` records to choose from. The last is the widest turn.
        repeats: For each depth of the search, how many times in a row the move is made that is chosen there.
        seed: The indices of the moves of a sequence that is never pruned, such as the rest of the last best one.
        start: The robot's pose (x, y, yaw).
        params: The settings.
        prior: Helps to choose the candidates to keep.
    """
    max_beams, max_depth = int(params.beams), len(repeats)
    height, width = values.shape[:2]
    max_sights = min(max_depth * max_beams * len(moves), height * width) + 2
    sights = _Sights(
        indices=np.zeros((height, width), np.int32),
        masks=np.empty((max_sights, views.masks.shape[1]), np.uint64),
        num_masks=np.ones(1, np.int32),
    )
    max_turns = 0
    for count in repeats:
        max_turns += count * abs(moves[-1].turns)
    directions, headings = _tabulate_turns(start[2], params.turn_rad, max_turns)

    beams = np.zeros((max_depth + 1, max_beams), BEAM)
    candidates = np.zeros(max_beams * len(moves), BEAM)
    priorities = np.empty(len(candidates), np.float32)
    crowd_shape = (int(height / params.crowd_blocks) + 1, int(width / params.crowd_blocks) + 1)
    crowds = np.full((crowd_shape[0], crowd_shape[1], int(params.crowd_headings)), _NONE, np.int32)
    boards = np.zeros((max_beams, wanted.shape[0], wanted.shape[1]), np.uint64)
    is_board_taken = np.empty(max_beams, np.bool_)
    # Outside of these blocks (x0, y0, x1, y1), no beam has covered anything from, so no board needs copying.
    visited = np.array([width, height, 0, 0])

    root = beams[0, 0]
    root.x, root.y = start[0], start[1]
    root.turns = max_turns
    root.heading = headings[max_turns]
    root.discount = 1
    root.is_seed = 1
    root.sight = _sight_from(sights, occluders, wanted, root.x, root.y, int(params.stride))

    has_prior = np.array(prior).any()
    depth, num_beams = 0, 1
    while depth < max_depth:
        parents = beams[depth, :num_beams]
        seed_move = seed[depth] if depth < len(seed) else _NONE
        # The robot drives only onto mapped floor. By the time of any later move, it will have looked there.
        barred = IMPASSABLE | (UNMAPPED if depth == 0 else DOUBTFUL)
        num_candidates = _try_moves(
            candidates, parents, moves, repeats[depth], seed_move, directions, headings, occluders.flags, barred, params
        )
        if num_candidates == 0:
            break
        tried = candidates[:num_candidates]
        for candidate in tried:
            candidate.sight = _sight_from(sights, occluders, wanted, candidate.x, candidate.y, int(params.stride))
        _score(tried, parents, boards, sights.masks, views, values, directions)
        if has_prior:
            strength = min((max_depth - 1 - depth) / FADING_DEPTHS, 1.0)
            add_heuristic(
                tried, parents, root, moves, directions, occluders.flags, params.stride, params.block_m, prior, strength
            )
        _thin_crowds(priorities[:num_candidates], tried, crowds, params)
        depth += 1
        num_beams = _keep_best(beams[depth], tried, priorities[:num_candidates])
        _hand_down_boards(beams[depth, :num_beams], boards, is_board_taken, visited, views.masks.shape[1])
        _cover(beams[depth, :num_beams], boards, sights.masks, views, visited)

    best = 0
    for index in range(num_beams):
        if beams[depth, index].score > beams[depth, best].score:
            best = index
    sequence = np.empty(depth, BEAM)
    for position in range(depth, 0, -1):
        sequence[position - 1] = beams[position, best]
        best = beams[position, best].parent
    return sequence


@kernel
def _tabulate_turns(yaw: float, turn_rad: float, max_turns: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the unit vector and the index of the view after each number of turns, from `-max_turns` on."""
    directions = np.empty((2 * max_turns + 1, 2), np.float32)
    headings = np.empty(len(directions), np.int32)
    for index in range(len(directions)):
        turned_yaw = yaw + (index - max_turns) * turn_rad
        directions[index, 0] = np.cos(turned_yaw)
        directions[index, 1] = np.sin(turned_yaw)
        headings[index] = round(turned_yaw / (2 * np.pi) * NUM_HEADINGS) % NUM_HEADINGS
    return directions, headings


@inner_kernel
def _try_moves(
    candidates: np.ndarray,
    parents: np.ndarray,
    moves: np.ndarray,
    repeats: int,
    seed_move: int,
    directions: np.ndarray,
    headings: np.ndarray,
    flags: np.ndarray,
    barred: int,
    params: SearchParams,
) -> int:
    """Make a candidate of each move of each parent that meets no cell with a `barred` flag, and return their number."""
    height, width = np.float32(flags.shape[0]), np.float32(flags.shape[1])
    stride = np.float32(params.stride)
    count = 0
    for move_index in range(len(moves)):
        move = moves[move_index]
        drive_blocks = np.float32(repeats * move.forwards * params.forward_blocks)
        discount = np.float32(params.discount ** (repeats * move.cost))
        num_checks = int(np.ceil(drive_blocks * stride / _CHECK_SPACING_CELLS))
        check_blocks = drive_blocks / np.float32(max(num_checks, 1))
        for parent_index in range(np.uint64(len(parents))):
            parent = parents[parent_index]
            turns = np.uint64(parent.turns + repeats * move.turns)
            x, y = parent.x, parent.y
            met = 0
            for _ in range(num_checks):
                x += check_blocks * directions[turns, 0]
                y += check_blocks * directions[turns, 1]
                cell_x, cell_y = x * stride, y * stride
                is_inside = (cell_x >= 0) & (cell_y >= 0) & (cell_x < width) & (cell_y < height)
                met |= flags[np.uint32(cell_y), np.uint32(cell_x)] if is_inside else IMPASSABLE

            # The record is overwritten unless it counts. That avoids a branch which cannot be predicted.
            candidate = candidates[np.uint64(count)]
            count += (met & barred) == 0
            candidate.x, candidate.y = x, y
            candidate.turns = turns
            candidate.heading = headings[turns]
            candidate.discount = parent.discount * discount
            candidate.gain = parent.gain - parent.discount * np.float32(params.tight_cost) * ((met & TIGHT) != 0)
            candidate.move = move_index
            candidate.parent = parent_index
            candidate.board = parent.board
            candidate.is_seed = parent.is_seed & (move_index == seed_move)
    return count


@inner_kernel
def _sight_from(sights: _Sights, occluders: Occluders, wanted: np.ndarray, x: float, y: float, stride: int) -> int:
    """Return the index of the mask of wanted samples that can be seen from the block of a place.

    The first place that is asked for stands for its whole block. Unlike the block's middle, it is not inside a wall.
    """
    block_x, block_y = np.uint32(x), np.uint32(y)
    if sights.indices[block_y, block_x] == 0:
        sights.indices[block_y, block_x] = sights.num_masks[0]
        mask = sights.masks[sights.num_masks[0]]
        sights.num_masks[0] += 1
        cell_x = min(int(x * stride), as_signed(block_x) * stride + stride - 1)
        cell_y = min(int(y * stride), as_signed(block_y) * stride + stride - 1)
        cast_shadows(mask, occluders, cell_x, cell_y, stride)
        strip, shift = block_y // WORD_BITS, np.uint64(block_y % WORD_BITS)
        lower, upper = wanted[strip, block_x:], wanted[strip + 1, block_x:]
        for column in range(np.uint64(len(mask))):
            mask[column] &= read_column(lower[column], upper[column], shift)
    return sights.indices[block_y, block_x]


@inner_kernel
def _score(
    candidates: np.ndarray,
    parents: np.ndarray,
    boards: np.ndarray,
    sight_masks: np.ndarray,
    views: Views,
    values: np.ndarray,
    directions: np.ndarray,
) -> None:
    """Add to each candidate's gain the samples in its view that its parent has not covered, and work out its score."""
    view_masks, view_columns = views
    for candidate in candidates:
        x, y = np.uint64(np.uint32(candidate.x)), np.uint64(np.uint32(candidate.y))
        heading, sight, board = np.uint32(candidate.heading), np.uint32(candidate.sight), np.uint32(candidate.board)
        strip, shift = y // np.uint64(WORD_BITS), y % np.uint64(WORD_BITS)
        next_strip = strip + np.uint64(1)
        count = np.uint64(0)
        for column in range(np.uint64(view_columns[heading, 0]), np.uint64(view_columns[heading, 1])):
            covered = read_column(boards[board, strip, x + column], boards[board, next_strip, x + column], shift)
            count += count_bits(sight_masks[sight, column] & view_masks[heading, column] & ~covered)
        candidate.last_gain = count
        candidate.gain += candidate.discount * np.float32(candidate.last_gain)
        turns = np.uint32(candidate.turns)
        facing = values[y, x, COSINE] * directions[turns, 0] + values[y, x, SINE] * directions[turns, 1]
        candidate.score = candidate.gain + candidate.discount * (values[y, x, MEAN] + facing)
        candidate.promise = candidate.score


@inner_kernel
def _thin_crowds(priorities: np.ndarray, candidates: np.ndarray, crowds: np.ndarray, params: SearchParams) -> None:
    """Work out each candidate's priority, which is its promise less a penalty for each better one in its crowd.

    Of the candidates that share a block and a heading, only the best is kept. `crowds` [y, x, sector] holds the first
    member of each crowd, and is empty before and after.
    """
    per_crowd = np.float32(1 / params.crowd_blocks)
    num_sectors = crowds.shape[2]
    crowding = np.float32(params.crowding)
    for index in range(np.uint64(len(candidates))):
        candidate = candidates[index]
        crowd = _crowd_of(candidate, per_crowd, num_sectors)
        priority = candidate.promise
        other_index = candidate.next_in_crowd = crowds[crowd]
        crowds[crowd] = index
        while other_index != _NONE:
            at = np.uint32(other_index)
            other = candidates[at]
            is_twin = (other.sight == candidate.sight) & (other.heading == candidate.heading)
            penalty = -_DROPPED if is_twin else crowding
            is_better = candidate.promise > other.promise
            priorities[at] -= penalty if is_better else np.float32(0)
            priority -= np.float32(0) if is_better else penalty
            other_index = other.next_in_crowd
        priorities[index] = priority
    for candidate in candidates:
        crowds[_crowd_of(candidate, per_crowd, num_sectors)] = _NONE


@inner_kernel
def _crowd_of(candidate: np.record, per_crowd: np.float32, num_sectors: int) -> tuple[np.uint32, np.uint32, np.uint32]:
    sector = np.uint32(np.uint32(candidate.heading * num_sectors) // np.uint32(NUM_HEADINGS))
    return np.uint32(candidate.y * per_crowd), np.uint32(candidate.x * per_crowd), sector


@inner_kernel
def _keep_best(beams: np.ndarray, candidates: np.ndarray, priorities: np.ndarray) -> int:
    """Copy the seed and the candidates of the highest priority into `beams`, and return their number.

    The priority that is just enough is found by bisection, whose counting loop is much faster than a sort.
    """
    num_beams = 0
    enough, too_low = _DROPPED, -_DROPPED
    for index in range(np.uint64(len(candidates))):
        if candidates[index].is_seed:
            beams[0] = candidates[index]
            num_beams = 1
            priorities[index] = _DROPPED
        priority = priorities[index]
        enough = max(enough, priority)
        too_low = min(too_low, priority if priority > _DROPPED / 2 else too_low)
    too_low -= np.float32(1)

    for _ in range(_BISECTIONS):
        middle = (enough + too_low) * np.float32(0.5)
        count = np.int32(0)
        for index in range(np.uint64(len(priorities))):
            count = np.int32(count + (priorities[index] > middle))
        if num_beams + count > len(beams):
            too_low = middle
        else:
            enough = middle

    # The second pass fills up with the candidates that tie.
    for lowest, highest in ((enough, -_DROPPED), (too_low, enough)):
        for index in range(np.uint64(len(candidates))):
            if num_beams == len(beams):
                break
            beams[np.uint64(num_beams)] = candidates[index]
            num_beams += (priorities[index] > lowest) & (priorities[index] <= highest)
    return num_beams


@inner_kernel
def _hand_down_boards(
    beams: np.ndarray, boards: np.ndarray, is_taken: np.ndarray, visited: np.ndarray, mask_size: int
) -> None:
    """Give each beam a board of its own. Where several name their parent's board, all but the first get a copy."""
    for board in range(len(is_taken)):
        is_taken[board] = False
    for beam in beams:
        beam.shares_board = is_taken[np.uint32(beam.board)]
        is_taken[np.uint32(beam.board)] = True
    spare = 0
    for beam in beams:
        if beam.shares_board:
            while is_taken[spare]:
                spare += 1
            is_taken[spare] = True
            for strip in range(visited[1] // WORD_BITS, (visited[3] + mask_size - 1) // WORD_BITS + 1):
                source, copy = boards[beam.board, strip, visited[0] :], boards[spare, strip, visited[0] :]
                for column in range(np.uint64(max(visited[2] + mask_size - visited[0], 0))):
                    copy[column] = source[column]
            beam.board = spare


@inner_kernel
def _cover(beams: np.ndarray, boards: np.ndarray, sight_masks: np.ndarray, views: Views, visited: np.ndarray) -> None:
    """Put what each beam has in view on its board, and widen `visited` to hold the blocks that it was seen from."""
    view_masks, view_columns = views
    for beam in beams:
        if beam.last_gain == 0:
            continue
        x, y = np.int64(beam.x), np.int64(beam.y)
        visited[0], visited[1] = min(visited[0], x), min(visited[1], y)
        visited[2], visited[3] = max(visited[2], x), max(visited[3], y)
        heading, sight, board = np.uint32(beam.heading), np.uint32(beam.sight), np.uint32(beam.board)
        strip, shift = np.uint64(y // WORD_BITS), np.uint64(y % WORD_BITS)
        next_strip = strip + np.uint64(1)
        for column in range(np.uint64(view_columns[heading, 0]), np.uint64(view_columns[heading, 1])):
            in_view = sight_masks[sight, column] & view_masks[heading, column]
            boards[board, strip, np.uint64(x) + column] |= in_view << shift
            boards[board, next_strip, np.uint64(x) + column] |= spill(in_view, shift)
