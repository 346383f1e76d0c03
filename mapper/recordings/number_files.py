"""Reading text files of numbers, whatever separators, comments and headings their authors used."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mapper.errors import InputError
from mapper.io.text_files import read_text

_MAX_FILE_BYTES = 200_000_000
_WORD = re.compile(r'[^\s,;"\[\]]+')
_START_OF_NUMBER = re.compile(r"[-+]?(\.?\d|inf$|nan$)", re.IGNORECASE)
_MAX_NUMBERS_IN_HEADING = 2


class DataLine(NamedTuple):
    """A line of data in a text file.

    Attributes:
        path: The file.
        line_number: The line's number in it, counted from 1.
        text: The line, without its comment and without separators at its ends.
    """

    path: Path
    line_number: int
    text: str

    @property
    def place(self) -> str:
        """The file and the line, as an error message names them."""
        return f"{self.path}, line {self.line_number}"

    def words(self) -> list[str]:
        """Return the line's values as they are written."""
        return _WORD.findall(self.text)

    def numbers(self, columns: Sequence[int] | None = None) -> list[float]:
        """Return the numbers in some columns, by default in all, or raise an InputError if one holds anything else."""
        words = self.words()
        if columns is not None:
            words = [words[column] for column in columns]
        try:
            return [float(word) for word in words]
        except ValueError:
            raise InputError(f"{self.place}: expected numbers, not {self.text!r:.80}.") from None


class NumberFile(NamedTuple):
    """The content of a text file of numbers.

    Attributes:
        headings: The lines above the first line of data, as they are written.
        lines: The lines from there on that are neither empty nor comments. There is at least one.
    """

    headings: list[str]
    lines: list[DataLine]


def read_number_file(path: Path) -> NumberFile:
    """Split a text file into its headings and its lines of data. A # begins a comment.

    Raises:
        InputError: If the file cannot be read, or has no line of data.
    """
    written_lines = read_text(path, _MAX_FILE_BYTES).splitlines()
    headings = []
    lines: list[DataLine] = []
    for line_number, written in enumerate(written_lines, start=1):
        text = written.partition("#")[0].strip(" \t,;")
        if not lines and not _is_data(text):
            headings.append(written)
        elif text:
            lines.append(DataLine(path=path, line_number=line_number, text=text))
    if not lines:
        raise InputError(f"{path}: no line begins with a number.")
    return NumberFile(headings=headings, lines=lines)


def read_matrix(path: Path, shapes: list[tuple[int, int]]) -> np.ndarray:
    """Return all the numbers in a file as a matrix, in whichever of the `shapes` has that many."""
    numbers = [number for line in read_number_file(path).lines for number in line.numbers()]
    for rows, columns in shapes:
        if len(numbers) == rows * columns:
            return np.reshape(numbers, (rows, columns))
    expected = " or ".join(f"{rows}×{columns}" for rows, columns in shapes)
    raise InputError(f"{path}: expected a {expected} matrix, but found {len(numbers)} numbers.")


def _is_data(text: str) -> bool:
    """Return whether a line begins with a number, or consists mostly of numbers.

    The second test keeps a row whose first value is damaged from passing for a heading.
    """
    is_number = [_START_OF_NUMBER.match(word) is not None for word in _WORD.findall(text)]
    if not is_number:
        return False
    return is_number[0] or is_number.count(True) > max(len(is_number) / 2, _MAX_NUMBERS_IN_HEADING)
