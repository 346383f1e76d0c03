"""Measure what recording costs an evaluation, and the time and size of a report on 100 episodes of 1,000 steps."""

from __future__ import annotations

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tabulate import tabulate

from exploration.builders.episodes import plan_episodes
from exploration.builders.stored import find_agent, open_agent
from exploration.evaluation.files import read_evaluation
from exploration.evaluation.running import run_episodes
from exploration.evaluation.writer import EpisodeWriter
from exploration.runtime.stopwatch import Stopwatch

REPORT_EPISODES = 100


def time_command(*words: object) -> float:
    """Run an `explore` command in a new process, and return the seconds that it took."""
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "exploration", *map(str, words)], check=True, capture_output=True)
    return time.perf_counter() - start


def recording_overhead(agent_name: str, scenes: list[str], out: Path) -> float:
    """Return the time that recording adds to an evaluation, as a fraction of the time without it.

    One rollout is written twice, with and without its recording, so that a change in the machine's speed affects both
    writers alike.
    """
    overrides = ["ENV.SCENES", scenes, "EVAL.EPISODES", 1, "THREADS", 1]
    config, agent = open_agent(agent_name, overrides)
    episodes = plan_episodes(config)
    writer_configs = {"recording": config, "plain": find_agent(agent_name, [*overrides, "EVAL.VIEWS", 0]).config}
    observers = []
    for kind, writer_config in writer_configs.items():
        folders = {episode: out / kind / str(index) for index, episode in enumerate(episodes)}
        for observer in EpisodeWriter(writer_config, agent, folders).observers:
            observer.name = kind  # The stopwatch adds up the observers' time by name.
            observers.append(observer)
    watch = Stopwatch()
    run_episodes(config, agent, episodes, observers, watch)
    seconds = watch.take()
    recording_seconds = seconds.pop("recording_record")
    return (recording_seconds - seconds["plain_record"]) / sum(seconds.values())


def report_figures(agent_name: str, scenes: list[str], out: Path) -> dict[str, str]:
    """Evaluate an agent and draw its report, and return the table's rows about that report."""
    episode_options = ["--episodes", REPORT_EPISODES, "EVAL.MAX_EPISODES", REPORT_EPISODES]
    time_command("eval", agent_name, "--out", out, "--scenes", *scenes, *episode_options)
    evaluation = read_evaluation(out)
    viz_seconds = time_command("viz", out)
    return {
        "episodes, and their mean steps": f"{len(evaluation.episodes)}, {evaluation.values['steps'].mean():,.0f}",
        "`explore viz` on them, with two videos": f"{viz_seconds:.0f} s",
        "report.html": f"{(out / 'report.html').stat().st_size / 1e6:.1f} MB",
    }


def benchmark(agent: str, scenes: list[str], no_report: bool) -> None:
    """Print the table."""
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder)
        recording_overhead(agent, ["generated:val:1"], out)  # This compiles the kernels.
        figures = {"recording's cost to an evaluation": f"{recording_overhead(agent, scenes, out):.1%}"}
        if not no_report:
            figures.update(report_figures(agent, scenes, out / "whole"))
    print(tabulate(figures.items(), ["what", f"`{agent}`"], "github", disable_numparse=True))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("agent", nargs="?", default="frontier", help="a config or a run folder")
    parser.add_argument("--scenes", nargs="+", default=["generated:test"], help="the scenes to evaluate in")
    parser.add_argument("--no-report", action="store_true", help="measure only the cost of recording")
    benchmark(**vars(parser.parse_args()))
