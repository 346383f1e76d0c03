"""Running a sweep's trials, one after the other or in several processes. What an earlier try has finished is kept."""

from __future__ import annotations

import logging
import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Generator, Sequence
from contextlib import closing, suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, NamedTuple

from yacs.config import CfgNode

from exploration.builders.environments import backend_offers
from exploration.builders.image_memory import check_images_fit
from exploration.builders.stored import StoredAgent, find_agent
from exploration.config import load_config, with_overrides
from exploration.config.loader import given_keys
from exploration.evaluation.evaluate import evaluate
from exploration.evaluation.processes import exit_with_parent
from exploration.runtime.checkpoints import LATEST, load_checkpoint
from exploration.runtime.machine import threads_per_process
from exploration.runtime.user_modules import changed_since, edited_since_import, import_user_module
from exploration.sweeps.plan import Sweep, Trial
from exploration.training.run import train
from exploration.viz.canvas import episode_picture
from mapper.errors import InputError

logger = logging.getLogger(__name__)

# Forking would copy the threads of torch and of the kernels in whatever state they are.
_CONTEXT = multiprocessing.get_context("spawn")
_MAX_FAILURES_SHOWN = 5


class _Outcome(NamedTuple):
    """How a trial has ended. `failure` says why it failed, and is empty if it did not."""

    trial: Trial
    failure: str


def run_trials(sweep: Sweep, trials: Sequence[Trial], workers: int | None = None) -> None:
    """Run all trials. One that fails does not stop the others.

    Args:
        sweep: The sweep, whose folder the caller has locked.
        trials: Its trials.
        workers: How many trials run at once, each in one process. With None, they run one after the other, and each
            evaluation chooses its own number of processes.

    Raises:
        InputError: Before the first trial, if the trainings would differ in the code of a plug-in. After the last
            trial, if any has failed.
    """
    changed_plugins = _describe_changed_plugins(sweep, trials)
    if changed_plugins and not sweep.overwrite:
        raise InputError(
            f"{changed_plugins} To train with the new code, choose another --out. If the change does not affect those "
            "trainings, add --overwrite, which keeps them and evaluates them again."
        )

    num_processes = min(workers or 1, len(trials))
    if num_processes > 1:
        logger.info("Running %d trials, %d at a time. Their logs are in %s.", len(trials), num_processes, _logs(sweep))
        outcomes = _run_in_processes(sweep, trials, num_processes)
    else:
        outcomes = (_run_trial(sweep, trial, evaluation_workers=workers, num_processes=1) for trial in trials)

    failures = []
    with closing(outcomes):
        for count, (trial, failure) in enumerate(outcomes, start=1):
            logger.info("Trial %d of %d, %s, %s.", count, len(trials), trial.name, "failed" if failure else "is done")
            if failure:
                failures.append(f"{trial.name}: {failure}")
    if changed_plugins:
        logger.warning("%s They were not repeated.", changed_plugins)
    for name in edited_since_import(sweep.modules):
        logger.warning("%s was edited while the sweep ran, so its trials may differ in their code.", name)
    if failures:
        summary = f"{len(failures)} of {len(trials)} trials failed. The same command runs only what is not finished."
        raise InputError("\n".join([summary, *failures[:_MAX_FAILURES_SHOWN]]))


def _describe_changed_plugins(sweep: Sweep, trials: Sequence[Trial]) -> str:
    """Return a sentence on the trainings that began with another version of a plug-in, or an empty text."""
    changes_by_run = {}
    for run in (trial.run for trial in trials if trial.run is not None and sweep.modules):
        with suppress(InputError):  # The run has not begun, or has a fault that its own trial will report.
            checkpoint = load_checkpoint(run / LATEST)
            changed = changed_since(checkpoint.plugin_versions, sweep.modules)
            if changed and checkpoint.training.get("steps"):
                changes_by_run[run] = changed
    if not changes_by_run:
        return ""
    names = " and ".join(sorted(set().union(*changes_by_run.values())))
    return f"{names} changed after {len(changes_by_run)} of the {len(trials)} trainings in {sweep.out} began."


def _run_trial(sweep: Sweep, trial: Trial, evaluation_workers: int | None, num_processes: int) -> _Outcome:
    """Run a trial in this process, which is one of `num_processes` that share the machine."""
    try:
        if trial.run is not None:
            config = _with_share_of_cores(load_config(sweep.agent, trial.training_overrides), num_processes)
            if backend_offers(config).has_scenes:
                check_images_fit(config, config.ENV.NUM_ENVS, processes=num_processes)
            explicit_keys = given_keys(sweep.agent, trial.training_overrides)
            train(config, trial.run, explicit_keys=explicit_keys, draw_episode=episode_picture, plugins=sweep.modules)
        stored = find_agent(str(trial.run or sweep.agent), trial.evaluation_overrides)
        stored = StoredAgent(stored.name, _with_share_of_cores(stored.config, num_processes), stored.checkpoint)
        evaluate(stored, trial.folder, sweep.overwrite, evaluation_workers, sweep.modules, again=False)
    except InputError as error:
        return _Outcome(trial, failure=str(error))
    except Exception as error:  # A plug-in may raise anything, and perhaps in this setting alone.
        logger.exception("%s has crashed.", trial.name)
        details = "above" if num_processes == 1 else f"in {_log_path(sweep, trial)}"
        return _Outcome(trial, failure=f"{error!r}. The traceback is {details}.")
    return _Outcome(trial, failure="")


def _with_share_of_cores(config: CfgNode, num_processes: int) -> CfgNode:
    if config.THREADS or num_processes == 1:
        return config
    return with_overrides(config, ["THREADS", threads_per_process(num_processes)])


def _run_in_processes(sweep: Sweep, trials: Sequence[Trial], num_processes: int) -> Generator[_Outcome, None, None]:
    """Yield the outcome of each trial as it ends. Each gets a new process, so that one that crashes takes no other."""
    waiting = deque(trials)
    running: dict[Any, tuple[Trial, BaseProcess]] = {}
    try:
        while waiting or running:
            while waiting and len(running) < num_processes:
                trial = waiting.popleft()
                receiver, sender = _CONTEXT.Pipe(duplex=False)
                started = _CONTEXT.Process(target=_work, args=(sweep, trial, num_processes, sender))
                started.start()
                sender.close()
                running[receiver] = trial, started
            for ready in wait(running):
                trial, process = running.pop(ready)
                yield _Outcome(trial, _receive_failure(ready, process, _log_path(sweep, trial)))
    finally:
        for _, process in running.values():
            process.terminate()  # A training takes this as the request to save and stop.
        for _, process in running.values():
            process.join()


def _receive_failure(receiver: Any, process: BaseProcess, log_path: Path) -> str:
    """Wait for a trial's process to end, and return why the trial failed, or an empty text."""
    with receiver:
        try:
            return receiver.recv()
        except EOFError:
            return f"its process crashed or was killed, perhaps for lack of memory. See {log_path}."
        finally:
            process.join()


def _work(sweep: Sweep, trial: Trial, num_processes: int, sender: Connection) -> None:
    """Run a trial in a process of its own, with all its output in its log, and send its failure."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent gets Ctrl-C too, and stops all trials.
    threading.Thread(target=exit_with_parent, daemon=True).start()
    path = _log_path(sweep, trial)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as log:
        os.dup2(log.fileno(), sys.stdout.fileno())
        os.dup2(log.fileno(), sys.stderr.fileno())
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")

    for module in sweep.modules:
        import_user_module(module)
    sender.send(_run_trial(sweep, trial, evaluation_workers=1, num_processes=num_processes).failure)


def _logs(sweep: Sweep) -> Path:
    return sweep.out / "logs"


def _log_path(sweep: Sweep, trial: Trial) -> Path:
    return _logs(sweep) / f"{trial.name}.log"
