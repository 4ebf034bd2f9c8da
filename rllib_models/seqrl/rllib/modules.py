"""RLModules. Each wraps a Policy, which is plain torch, so a saved agent needs no Ray."""

from typing import ClassVar

from ray.rllib.core.rl_module.torch import TorchRLModule

from seqrl.config.experiment import Experiment
from seqrl.nn.policy import Policy


class PolicyModule(TorchRLModule):
    policy_class: ClassVar[type[Policy]]

    def setup(self) -> None:
        experiment: Experiment = self.model_config["experiment"]
        self.policy = self.policy_class(self.observation_space, self.action_space, experiment)
