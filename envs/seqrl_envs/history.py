"""A wrapper that puts the last K observations in each one, for code that keeps no history."""

from typing import Any

import gymnasium as gym
import numpy as np


class HistoryWrapper(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Observations become (K, d + 1), oldest first. The last column is 0 before the episode."""

    def __init__(self, env: gym.Env, context: int) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, context=context)
        super().__init__(env)
        shape = (context, gym.spaces.flatdim(env.observation_space) + 1)
        limit = float(np.finfo(np.float32).max)
        self.observation_space = gym.spaces.Box(-limit, limit, shape, np.float32)
        self._window = np.zeros(shape, np.float32)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._window = np.zeros_like(self._window)
        return self._push(observation), info

    def step(self, action: Any) -> tuple[np.ndarray, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return self._push(observation), reward, terminated, truncated, info

    def _push(self, observation: Any) -> np.ndarray:
        flat: Any = gym.spaces.flatten(self.env.observation_space, observation)
        self._window = np.vstack([self._window[1:], np.append(flat, 1)], dtype=np.float32)
        return self._window
