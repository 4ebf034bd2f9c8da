"""Settings of the architecture search, given as `--set nas.KEY=VALUE`."""

from typing import Literal

from pydantic import Field

from seqrl.config.base import Section


class NasSettings(Section):
    test: str | None = None
    """The labelled texts on which the winner is scored, once."""
    retrain: bool = True
    """Retrain the winner on all the texts, and save it."""
    text_column: str | None = None
    """The column or JSON key that holds the texts. Found by its name if unset."""
    label_column: str | None = None
    """The column or JSON key that holds the labels. Found by its name if unset."""

    length: int = Field(default=5, ge=1, le=32)
    """Tokens in a tree's code."""
    width: int = Field(default=48, ge=4, le=1024, multiple_of=4)
    """Channels of the embeddings and of each block, a quarter for each of its paths."""
    vocabulary: int = Field(default=20_000, ge=1, le=1_000_000)
    """How many of the commonest words get a learned embedding."""
    max_tokens: int = Field(default=256, ge=4, le=8192)
    """A longer text keeps this many tokens: a quarter from its head, the rest from its tail."""
    validation: float = Field(default=0.2, gt=0, le=0.5)
    """The share of the training texts that is held out to compare trees and to choose epochs."""
    seed: int = Field(default=0, ge=0, lt=2**32)
    """Fixes the subsets, the split and the initial weights, and so each tree's score."""

    reward: Literal["validation", "training"] = "validation"
    """The accuracy that scores a tree. The paper's is `training`."""
    search_texts: int = Field(default=10_000, ge=10, le=100_000)
    """The search uses a random subset of this many texts, those held out included."""
    search_epochs: int = Field(default=2, ge=1)
    """Epochs of each child in the search."""

    encoder: str | None = None
    """A Hugging Face model or its folder, frozen under the winner in place of embeddings."""
    max_epochs: int = Field(default=8, ge=1)
    """The most epochs that the winner may take."""
    train_texts: int | None = Field(default=None, ge=10)
    """Train the winner on a random subset of this many texts. All of them if unset."""
    test_texts: int | None = Field(default=None, ge=1)
    """Score the winner on a random subset of this many test texts. All of them if unset."""
