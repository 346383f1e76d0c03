"""Building the hooks, which are all that a run does between its rounds."""

from __future__ import annotations

from collections.abc import Sequence

from exploration.envs.background import InBackground
from exploration.envs.records import Environments
from exploration.training.builders.parts import RunParts
from exploration.training.checkpointing.saving import Checkpointer
from exploration.training.curricula import TrainingSetup
from exploration.training.logs.profiler import RoundProfiler
from exploration.training.logs.training_log import TrainingLog
from exploration.training.trainer import Hook


def build_hooks(
    parts: RunParts,
    environments: Sequence[Environments],
    checkpointer: Checkpointer,
    log: TrainingLog,
    profiler: RoundProfiler,
) -> dict[str, Hook]:
    """Return the hooks by name, in their order. The log comes before the checkpoint, whose score is read from it."""
    config = parts.config
    setup = _build_setup(parts, environments)

    def compare_weights() -> None:
        parts.workers.check_equal(parts.agent.networks)

    def write_log() -> None:
        log.write(parts.clock.steps)

    def save_checkpoint() -> None:
        checkpointer.save(log.entries)

    def validate() -> None:
        assert parts.validation is not None
        with parts.watch("validation"):
            log.record("validation", parts.validation.run())
        # These weights may be the best so far, so they are saved with their score.
        write_log()
        save_checkpoint()

    def apply_curriculum() -> None:
        parts.curriculum(setup, min(parts.clock.share_done, 1))

    hooks = {"compare_weights": Hook(compare_weights, config.WORKERS.CHECK_PERIOD, on_interruption=True)}
    if parts.validation is not None:
        hooks["validation"] = Hook(validate, config.VALIDATION.PERIOD)
    hooks["log"] = Hook(write_log, config.TRAIN.LOG_PERIOD, on_interruption=True)
    hooks["milestones"] = Hook(checkpointer.save_milestones, at_start=True, on_interruption=True)
    hooks["curriculum"] = Hook(apply_curriculum, at_start=True)
    hooks["checkpoint"] = Hook(save_checkpoint, config.TRAIN.CHECKPOINT_PERIOD, on_interruption=True)
    hooks["profiler"] = Hook(profiler.after_round)
    return hooks


def _build_setup(parts: RunParts, environments: Sequence[Environments]) -> TrainingSetup:
    """Return what the curriculum may change. It gets the environments themselves, without their background thread."""
    return TrainingSetup(
        environments=[batch.inner if isinstance(batch, InBackground) else batch for batch in environments],
        episodes=parts.episodes,
        scenes=parts.scenes,
        robot_radius_m=parts.config.ROBOT.RADIUS_M,
    )
