"""The record that tells a command's own files from everybody else's."""

import shutil
from pathlib import Path

import pytest

from exploration.runtime.locks import locked
from exploration.runtime.outputs import RECORD, Output
from mapper.errors import InputError


def write(output, folder, **texts):
    with output.staging(folder) as staging:
        for name, text in texts.items():
            (staging / name).write_text(text)


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir() if path.name != RECORD}


def test_a_command_replaces_its_unchanged_files_also_after_the_folder_has_moved(tmp_path):
    write(Output("map"), tmp_path / "here", a="first")
    moved = shutil.copytree(tmp_path / "here", tmp_path / "there")
    write(Output("map"), moved, a="second")
    assert contents(moved) == {"a": "second"}


@pytest.mark.parametrize("case", ["edited", "restored", "unrecorded", "unrecorded and empty", "another command's"])
def test_any_other_file_is_replaced_only_with_overwrite_and_a_refusal_writes_nothing(tmp_path, case):
    text = "" if case == "unrecorded and empty" else "precious"
    if case == "another command's":
        write(Output("viz"), tmp_path, b=text)
    if case == "restored":
        write(Output("map"), tmp_path, b=text)
    if case in ("edited", "restored"):
        write(Output("map"), tmp_path, b="ours")
    (tmp_path / "b").write_text(text)

    with pytest.raises(InputError, match=r"b (has changed|exists).*--overwrite"):
        write(Output("map"), tmp_path, a="new", b="new")
    assert Output("map", overwrite=True).remove([tmp_path / "b"]) == [tmp_path / "b"]
    assert contents(tmp_path) == {"b": text}
    write(Output("map", overwrite=True), tmp_path, a="new", b="new")
    assert contents(tmp_path) == {"a": "new", "b": "new"}


def test_a_crash_between_two_files_leaves_nothing_to_refuse(tmp_path, monkeypatch):
    def replace_only_a(source, target):
        if target.name != "a":
            raise KeyboardInterrupt
        source.rename(target)

    write(Output("map"), tmp_path, a="first", b="first")
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", replace_only_a)
        with pytest.raises(KeyboardInterrupt):
            write(Output("map"), tmp_path, a="second", b="second")
    with (tmp_path / RECORD).open("a") as record:
        record.write('\n{"command": "ma')
    assert contents(tmp_path) == {"a": "second", "b": "first"}
    for text in ("third", "fourth"):
        write(Output("map"), tmp_path, a=text, b=text)
    assert contents(tmp_path) == {"a": "fourth", "b": "fourth"}


def test_locking_a_folder_does_not_empty_another_programs_lock_file(tmp_path):
    (tmp_path / ".lock").write_text("pid 12")
    with pytest.raises(InputError, match="another program's file"), locked(tmp_path):
        pass
    assert contents(tmp_path) == {".lock": "pid 12"}
