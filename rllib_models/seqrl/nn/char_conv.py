"""The Char-Conv trunk (Zhang and LeCun, 2015), sized for sequences of a few to a few hundred."""

from torch import Tensor, nn
from torch.nn import functional as F

KERNELS = (7, 7, 3, 3, 3, 3)


class CharConv(nn.Module):
    """One-hot tokens, up to six convolutions with ReLU, and two dense layers.

    The original pools by 27 in all, which would leave nothing of a short sequence. This one keeps
    every position, so that a head can score positions as well as values.
    """

    def __init__(self, tokens: int, length: int, width: int = 32, layers: int = 2) -> None:
        super().__init__()
        if not 1 <= layers <= len(KERNELS):
            raise ValueError(f"Char-Conv has 1 to {len(KERNELS)} layers, not {layers}")
        self.tokens = tokens
        self.convolutions = nn.ModuleList(
            nn.Conv1d(width if depth else tokens, width, kernel, padding=kernel // 2)
            for depth, kernel in enumerate(KERNELS[:layers])
        )
        self.dense = nn.Sequential(
            nn.Flatten(),
            nn.Linear(length * width, width),
            nn.ReLU(),
            nn.Linear(width, width),
            nn.ReLU(),
        )

    def forward(self, sequences: Tensor) -> tuple[Tensor, Tensor]:
        """Features of each position, and of the whole. (B, L) -> (B, L, D), (B, D)"""
        x = F.one_hot(sequences.long(), self.tokens).float().transpose(1, 2)  # (B, tokens, L)
        for convolution in self.convolutions:
            x = F.relu(convolution(x))
        return x.transpose(1, 2), self.dense(x)
