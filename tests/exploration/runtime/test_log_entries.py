"""Reading a run's metrics.jsonl after a crash or another program has changed it."""

from exploration.runtime.log_entries import read_entries


def test_lines_that_are_no_entries_and_values_that_are_no_numbers_are_left_out(tmp_path):
    lines = ['{"step": 10, "fps": 2.5, "loss": "n/a"}', '{"step": "20"}', '{"step": 30, "fps": null}', '{"step": 4']
    (tmp_path / "metrics.jsonl").write_text("\n".join(lines))
    assert read_entries(tmp_path) == [{"step": 10, "fps": 2.5}, {"step": 30}]
