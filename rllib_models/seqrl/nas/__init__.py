"""Architecture search for a text classifier. Nothing here needs Ray."""

from seqrl.nas.classifier import TextClassifier
from seqrl.nas.problem import nas_problem
from seqrl.nas.winner import WinnerTexts, train_winner

__all__ = ["TextClassifier", "WinnerTexts", "nas_problem", "train_winner"]
