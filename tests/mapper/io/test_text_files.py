"""Plain text is UTF-8, and any other file is refused by name."""

import pytest

from mapper.errors import InputError
from mapper.io.text_files import parse_json, read_text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("line_ending", ["\n", "\r\n"])
def test_a_byte_order_mark_and_windows_line_endings_change_no_line(tmp_path, encoding, line_ending):
    (tmp_path / "a.txt").write_bytes(line_ending.join(["1 2", "# café"]).encode(encoding))
    assert read_text(tmp_path / "a.txt").splitlines() == ["1 2", "# café"]


@pytest.mark.parametrize(("encoding", "line"), [("cp1252", 2), ("utf-16", 1)])
def test_another_encoding_is_refused_with_the_line(tmp_path, encoding, line):
    (tmp_path / "a.txt").write_bytes("1 2\n# café\n".encode(encoding))
    with pytest.raises(InputError, match=f"a.txt, line {line}: not UTF-8"):
        read_text(tmp_path / "a.txt")


def test_a_file_that_is_missing_or_too_large_is_named(tmp_path):
    with pytest.raises(InputError, match=r"a\.txt: cannot be read"):
        read_text(tmp_path / "a.txt")
    (tmp_path / "a.txt").write_text("12345")
    with pytest.raises(InputError, match=r"a\.txt: larger than the 4 bytes"):
        read_text(tmp_path / "a.txt", max_bytes=4)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_is_read_in_any_unicode_encoding_and_a_mistake_is_given_its_line(tmp_path, encoding):
    path = tmp_path / "a.json"
    assert parse_json('{"café": 1.5}'.encode(encoding), path) == {"café": 1.5}
    with pytest.raises(InputError, match=r"a\.json: .*line 3 column 2"):
        parse_json('{\n "fx": 525,\n // the height\n "fy": 525}'.encode(encoding), path)
