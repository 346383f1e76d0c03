"""One Gymnasium environment: how it is made, in this process or another, and what it reports when an episode ends."""

from __future__ import annotations

import multiprocessing
import signal
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

from exploration.distributed.signals import STOP_SIGNALS
from exploration.runtime.webm import WebmWriter
from mapper.errors import InputError, did_you_mean

_USUAL_FRAME_RATE = 30


@dataclass(frozen=True)
class Ending:
    """`success` and `hint` are the last info's "is_success" and "exploration_hint"."""

    success: bool | None
    hint: Mapping[str, Any] | None
    video: bytes


def find_spec(name: str) -> EnvSpec:
    # Gymnasium would import the module before a colon, and a config must not run code.
    if ":" in name:
        module, _, rest = name.partition(":")
        raise InputError(f"GYM.ID cannot name a module. Set it to {rest}, and add --import {module} to the command.")
    if name not in gymnasium.registry:
        hint = did_you_mean(name, gymnasium.registry) or " If a package registers it, add --import PACKAGE."
        raise InputError(f"GYM.ID: no environment is registered as {name!r}.{hint}")
    return gymnasium.spec(name)


@dataclass(frozen=True)
class Recipe:
    spec: EnvSpec
    arguments: Mapping[str, Any] = field(default_factory=dict)
    max_steps: int = 1
    films: bool = False
    own_process: bool = False

    def __call__(self) -> gymnasium.Env:
        if self.own_process and multiprocessing.parent_process():
            # A signal reaches the whole job, and the trainer needs its environments until it has saved.
            for number in STOP_SIGNALS:
                signal.signal(number, signal.SIG_IGN)
        arguments = {**({"render_mode": "rgb_array"} if self.films else {}), **self.arguments}
        try:
            env = gymnasium.make(self.spec, **arguments)
        except (TypeError, ValueError, LookupError, AssertionError, ImportError, gymnasium.error.Error) as error:
            raise InputError(f"{self.spec.id} cannot be made with {arguments or 'no arguments'}: {error}") from None
        if self.films and (env.render_mode != "rgb_array" or "rgb_array" not in env.metadata.get("render_modes", ())):
            raise InputError(f"GYM.VIDEO_EVERY needs the render_mode rgb_array, which {self.spec.id} does not have.")
        return _Episodic(env, self.max_steps)


class _Episodic(gymnasium.Wrapper):
    """Keeps to the step budget, films an episode if `film_next` is set, and gives no info but an `Ending`."""

    def __init__(self, env: gymnasium.Env, max_steps: int) -> None:
        super().__init__(env)
        self.film_next, self._max_steps, self._steps = False, max_steps, 0
        self._film: WebmWriter | None = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observation, self._steps = self.env.reset(seed=seed, options=options or None)[0], 0
        self._film = WebmWriter(self.metadata.get("render_fps") or _USUAL_FRAME_RATE) if self.film_next else None
        self._shoot()
        return observation, {}

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._steps += 1
        self._shoot()
        truncated = not terminated and (truncated or self._steps >= self._max_steps)
        if not (terminated or truncated):
            return observation, reward, False, False, {}
        ending = Ending(
            info.get("is_success"), info.get("exploration_hint"), self._film.finish() if self._film else b""
        )
        return observation, reward, terminated, truncated, {"ending": ending}

    def _shoot(self) -> None:
        if self._film:
            try:
                frame: Any = self.env.render()
            except gymnasium.error.DependencyNotInstalled as error:
                raise InputError(f"GYM.VIDEO_EVERY: {error}") from None
            self._film.add(frame)
