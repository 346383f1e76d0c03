"""What recording costs an evaluation, and the time and size of a report on 100 episodes of 1,000 steps."""

from __future__ import annotations

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tabulate import tabulate

from exploration.builders.environments import plan_episodes
from exploration.builders.stored import find_agent, open_agent
from exploration.evaluation.files import read_evaluation
from exploration.evaluation.running import run_episodes
from exploration.evaluation.writer import EpisodeWriter
from exploration.runtime.stopwatch import Stopwatch


def explore(*words: object) -> float:
    """Returns its seconds."""
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "exploration", *map(str, words)], check=True, capture_output=True)
    return time.perf_counter() - start


def recording_share(name: str, scenes: list[str], out: Path) -> float:
    """One rollout is written twice, with and without its recording, so that both meet the same machine."""
    keys, watch, observers = ["ENV.SCENES", scenes, "EVAL.EPISODES", 1, "THREADS", 1], Stopwatch(), []
    config, agent = open_agent(name, keys)
    episodes = plan_episodes(config)
    for kind, own in {"recording": config, "plain": find_agent(name, [*keys, "EVAL.VIEWS", 0]).config}.items():
        folders = {episode: out / kind / str(index) for index, episode in enumerate(episodes)}
        for observer in EpisodeWriter(own, agent, folders).observers:
            observer.name = kind
            observers.append(observer)
    run_episodes(config, agent, episodes, observers, watch)
    seconds = watch.take()
    recording = seconds.pop("recording_record")
    return (recording - seconds["plain_record"]) / sum(seconds.values())


def report_figures(agent: str, scenes: list[str], out: Path) -> dict[str, str]:
    explore("eval", agent, "--out", out, "--scenes", *scenes, "--episodes", 100, "EVAL.MAX_EPISODES", 100)
    whole, taken = read_evaluation(out), explore("viz", out)
    return {
        "episodes, and their mean steps": f"{len(whole.episodes)}, {whole.values['steps'].mean():,.0f}",
        "`explore viz` on them, with two videos": f"{taken:.0f} s",
        "report.html": f"{(out / 'report.html').stat().st_size / 1e6:.1f} MB",
    }


def benchmark(agent: str, scenes: list[str], no_report: bool) -> None:
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder)
        recording_share(agent, ["generated:val:1"], out)  # compiles
        figures = {"recording's cost to an evaluation": f"{recording_share(agent, scenes, out):.1%}"}
        figures |= {} if no_report else report_figures(agent, scenes, out / "whole")
    print(tabulate(figures.items(), ["what", f"`{agent}`"], "github", disable_numparse=True))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("agent", nargs="?", default="frontier")
    parser.add_argument("--scenes", nargs="+", default=["generated:test"])
    parser.add_argument("--no-report", action="store_true")
    benchmark(**vars(parser.parse_args()))
