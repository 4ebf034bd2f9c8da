"""Settings of the ways to choose which sequence to evaluate next."""

from pydantic import NonNegativeFloat, PositiveInt

from seqrl.config.base import Section


class EvolutionSettings(Section):
    population: PositiveInt = 20
    """How many of the latest evaluations may be parents."""
    tournament: PositiveInt = 10
    """A parent is the best of this many, drawn from the population."""


class AnnealingSettings(Section):
    warmup: PositiveInt = 10
    """Random sequences to evaluate first. The walk starts from the best."""
    temperature: NonNegativeFloat = 0.1
    """As a share of the typical change that one edit makes to the score."""


class ScreeningSettings(Section):
    warmup: PositiveInt = 10
    """Random sequences to evaluate before the critic is fitted."""
    parents: PositiveInt = 5
    """How many of the best sequences are edited."""
    candidates: PositiveInt = 128
    """How many edited sequences the critic scores in a round."""
    rounds: PositiveInt = 2
    """Each round after the first edits the most promising candidates so far."""
    optimism: NonNegativeFloat = 1.0
    """A candidate's promise is the critic's mean plus this many standard deviations."""
    memory: PositiveInt = 256
    """The most evaluations that the critic is fitted to: the best, and the latest."""
    patience: PositiveInt = 500
    """Start afresh after this many evaluations with no gain."""
