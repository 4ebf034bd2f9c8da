"""seqrl's algorithms, for use with RLlib directly."""

from seqrl.rllib.actor_critic import ActorCriticModule
from seqrl.rllib.decision_transformer import DecisionTransformer, DecisionTransformerConfig
from seqrl.rllib.decoupled import DecoupledConfig, DecoupledSearch
from seqrl.rllib.env_a3c import A3C, A3CConfig
from seqrl.rllib.ppo import PPO, PPOConfig
from seqrl.rllib.q_learning import DQN, DQNConfig, QModule, SoftQ, SoftQConfig
from seqrl.rllib.tour_a3c import TourA3C, TourA3CConfig

__all__ = [
    "A3C",
    "DQN",
    "PPO",
    "A3CConfig",
    "ActorCriticModule",
    "DQNConfig",
    "DecisionTransformer",
    "DecisionTransformerConfig",
    "DecoupledConfig",
    "DecoupledSearch",
    "PPOConfig",
    "QModule",
    "SoftQ",
    "SoftQConfig",
    "TourA3C",
    "TourA3CConfig",
]
