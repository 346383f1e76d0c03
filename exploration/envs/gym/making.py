"""Making one Gymnasium environment, in this process or another, so that it reports the end of each episode."""

from __future__ import annotations

import multiprocessing
import signal
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

from exploration.distributed.signals import STOP_SIGNALS
from exploration.envs.gym.registration import register_our_tasks
from exploration.runtime.user_modules import NotRegistered
from exploration.runtime.webm import WebmWriter
from mapper.errors import InputError, did_you_mean

_DEFAULT_FRAME_RATE = 30


@dataclass(frozen=True)
class EpisodeEnd:
    """What an environment reports when an episode ends.

    Attributes:
        success: The "is_success" of the last info, if it has one.
        hint: The "exploration_hint" of the last info, if it has one.
        video: The episode as WebM, or empty if it was not filmed.
    """

    success: bool | None
    hint: Mapping[str, Any] | None
    video: bytes


def find_spec(name: str) -> EnvSpec:
    """Return Gymnasium's entry for the id in GYM.ID, or raise an InputError that says how to get it registered."""
    # Gymnasium would import the module before a colon, and a config must not run code.
    if ":" in name:
        module, _, env_id = name.partition(":")
        raise InputError(f"GYM.ID cannot name a module. Set it to {env_id}, and add --import {module} to the command.")
    register_our_tasks()
    if name not in gymnasium.registry:
        hint = did_you_mean(name, gymnasium.registry).strip() or "If a package registers it, add --import PACKAGE."
        raise NotRegistered(f"GYM.ID: no environment is registered as {name!r}.", advice=hint)
    return gymnasium.spec(name)


@dataclass(frozen=True)
class EnvFactory:
    """A function that makes one environment, in a form that can be sent to another process.

    Attributes:
        spec: Gymnasium's entry for the environment.
        arguments: The keyword arguments of `gymnasium.make`.
        max_steps: Episodes are truncated after this many steps.
        records_video: Whether the environment must render images, so that episodes can be filmed.
        in_subprocess: Whether it gets a process of its own.
    """

    spec: EnvSpec
    arguments: Mapping[str, Any] = field(default_factory=dict)
    max_steps: int = 1
    records_video: bool = False
    in_subprocess: bool = False

    def __call__(self) -> gymnasium.Env:
        """Make the environment. The info of an episode's last step holds an `EpisodeEnd` under "ending"."""
        if self.in_subprocess and multiprocessing.parent_process():
            # A signal reaches the whole job, and the trainer needs its environments until it has saved.
            for signal_number in STOP_SIGNALS:
                signal.signal(signal_number, signal.SIG_IGN)

        arguments = dict(self.arguments)
        if self.records_video:
            arguments = {"render_mode": "rgb_array", **arguments}
        try:
            env = gymnasium.make(self.spec, **arguments)
        except (TypeError, ValueError, LookupError, AssertionError, ImportError, gymnasium.error.Error) as error:
            raise InputError(f"{self.spec.id} cannot be made with {arguments or 'no arguments'}: {error}") from None

        if self.records_video and not _renders_images(env):
            raise InputError(f"GYM.VIDEO_EVERY needs the render_mode rgb_array, which {self.spec.id} does not have.")
        return _EpisodeWrapper(env, self.max_steps)


def _renders_images(env: gymnasium.Env) -> bool:
    return env.render_mode == "rgb_array" and "rgb_array" in env.metadata.get("render_modes", ())


class _EpisodeWrapper(gymnasium.Wrapper):
    """Enforces the step budget, films episodes, and replaces every info by an empty one or an `EpisodeEnd`.

    Attributes:
        film_next: Whether to film the episode that the next reset starts.
    """

    def __init__(self, env: gymnasium.Env, max_steps: int) -> None:
        super().__init__(env)
        self.film_next = False
        self._max_steps = max_steps
        self._steps = 0
        self._video: WebmWriter | None = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observation, _ = self.env.reset(seed=seed, options=options or None)
        self._steps = 0
        self._video = None
        if self.film_next:
            self._video = WebmWriter(self.metadata.get("render_fps") or _DEFAULT_FRAME_RATE)
        self._record_frame()
        return observation, {}

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._steps += 1
        self._record_frame()
        truncated = not terminated and (truncated or self._steps >= self._max_steps)
        if not (terminated or truncated):
            return observation, reward, False, False, {}
        ending = EpisodeEnd(
            success=info.get("is_success"),
            hint=info.get("exploration_hint"),
            video=self._video.finish() if self._video else b"",
        )
        return observation, reward, terminated, truncated, {"ending": ending}

    def _record_frame(self) -> None:
        if self._video is None:
            return
        try:
            frame: Any = self.env.render()
        except gymnasium.error.DependencyNotInstalled as error:
            raise InputError(f"GYM.VIDEO_EVERY: {error}") from None
        self._video.add(frame)
