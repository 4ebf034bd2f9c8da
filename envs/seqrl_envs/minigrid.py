"""MiniGrid's observations in a form that a network can read."""

from typing import Any

import gymnasium as gym
import numpy as np

CELL_VALUES = (11, 6, 3)  # objects, colours and states


def is_minigrid(env: gym.Env) -> bool:
    space = env.observation_space
    if not isinstance(space, gym.spaces.Dict) or set(space) != {"direction", "image", "mission"}:
        return False
    return hasattr(env.unwrapped, "agent_view_size") and space["image"].shape[-1:] == (3,)  # type: ignore[index]


class SymbolicView(gym.ObservationWrapper, gym.utils.RecordConstructorArgs):
    """The agent's view, whose numbers are labels and not pixels. The mission's text is dropped."""

    def __init__(self, env: gym.Env) -> None:
        gym.utils.RecordConstructorArgs.__init__(self)
        super().__init__(env)
        spaces: Any = env.observation_space
        self.observation_space = gym.spaces.Dict(
            direction=spaces["direction"],
            image=gym.spaces.MultiDiscrete(np.broadcast_to(CELL_VALUES, spaces["image"].shape)),
        )

    def observation(self, observation: dict[str, Any]) -> dict[str, Any]:
        return {"direction": observation["direction"], "image": observation["image"].astype(int)}
