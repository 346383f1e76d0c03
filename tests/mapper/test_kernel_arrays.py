"""A kernel sees the arrays of a ragged batch as Python does."""

import copy

import numpy as np
import pytest

from mapper.kernels import Ragged, kernel


@kernel
def swap_element(arrays, row, y, x, value):
    """Replace one element, and return the old one, the array's shape and the number of arrays."""
    array = arrays[row]
    old = array[1, y, x]
    array[1, y, x] = value
    return old, array.shape, len(arrays)


def two_grids():
    grids = Ragged(2, np.zeros((2, 0, 0), np.int16))
    grids[0] = np.arange(24, dtype=np.int16).reshape(2, 3, 4)
    grids[1] = np.arange(70, dtype=np.int16).reshape(2, 5, 7).transpose(0, 2, 1)
    return grids


def test_a_kernel_reads_and_writes_each_rows_own_array():
    grids = two_grids()
    for row in range(2):
        expected = (grids[row][1, 2, 3], grids[row].shape, 2)
        assert swap_element(grids.packed, row, 2, 3, -1) == expected
        assert grids[row][1, 2, 3] == -1


def test_the_packed_arrays_outlive_their_batch_and_a_copy_has_its_own():
    packed = two_grids().packed
    copied = copy.deepcopy(packed)
    swap_element(copied, 0, 0, 0, -1)
    assert swap_element(packed, 0, 0, 0, -2)[0] == 12
    assert copied[0][1, 0, 0] == -1


@pytest.mark.parametrize("row", [-1, 2])
def test_a_row_outside_the_batch_is_an_error(row):
    with pytest.raises(IndexError):
        swap_element(two_grids().packed, row, 0, 0, 0)


@pytest.mark.parametrize(
    "array",
    [np.zeros((2, 1, 1), np.uint8), np.zeros((2, 1), np.int16), np.frombuffer(bytes(4), np.int16).reshape(2, 1, 1)],
    ids=["another dtype", "other axes", "read-only"],
)
def test_an_array_that_a_kernel_would_misread_is_refused(array):
    with pytest.raises(TypeError, match="int16 with 3 axes"):
        two_grids()[0] = array
