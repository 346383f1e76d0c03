"""What recording costs an evaluation, and the time and size of a report on 100 episodes of 1,000 steps."""

from __future__ import annotations

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from exploration.evaluation.files import read_evaluation


def explore(*words: object) -> float:
    """Returns its seconds."""
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "exploration", *map(str, words)], check=True, capture_output=True)
    return time.perf_counter() - start


def benchmark(agent: str, scenes: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder)
        explore("eval", agent, "--out", out / "warm", "--scenes", "generated:val:1", "--steps", 50)  # compiles
        episodes = ["--scenes", *scenes, "EVAL.EPISODES", 100, "EVAL.MAX_EPISODES"]
        seconds = {"0": 0.0, "250": 0.0}
        for views in ("0", "250", "250", "0"):  # in this order, a machine that changes speed favours neither
            explore(
                "eval", agent, "--out", out / views, *episodes, 32, "EVAL.VIEWS", views, "THREADS", 1, "--workers", 1
            )
            seconds[views] += 1 / read_evaluation(out / views).summary["steps_per_second"]
        print(f"Recording slows evaluation by {seconds['250'] / seconds['0'] - 1:.1%}.")
        explore("eval", agent, "--out", out / "whole", *episodes, 100)
        whole, taken = read_evaluation(out / "whole"), explore("viz", out / "whole")
        print(f"{len(whole.episodes)} episodes of {whole.values['steps'].mean():.0f} steps on average,", end=" ")
        print(f"at {whole.summary['steps_per_second']:,.0f} steps a second on all cores.")
        print(f"explore viz: {taken:.0f} s, and {(out / 'whole/report.html').stat().st_size / 1e6:.1f} MB.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("agent", nargs="?", default="frontier")
    parser.add_argument("--scenes", nargs="+", default=["generated:test"])
    benchmark(**vars(parser.parse_args()))
