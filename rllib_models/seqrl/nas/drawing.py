"""A picture of a tree, read from the top: embeddings, leaves, root, class."""

from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from seqrl.nas.tree import Tree, decode, depth

_BOX_WIDTH, _BOX_HEIGHT = 0.8, 0.46
_BLOCK, _OTHER, _INK = "#cfe2f3", "#eeeeee", "#333333"


def draw_tree(code: Sequence[int], path: str | Path) -> None:
    """Write a PNG of the network that `code` stands for."""
    tree = decode(code)
    top, right = depth(tree), _leaves(tree) - 1
    figure = Figure(figsize=(1.4 * (right + 2), 0.75 * (top + 2) + 0.4), layout="constrained")
    axes = figure.subplots()
    root = _draw_node(axes, tree, 0, top, count())
    _box(axes, right / 2, top, "Embeddings", _OTHER, right + _BOX_WIDTH)
    _box(axes, root, -1, "Pool, classify", _OTHER)
    _arrow(axes, (root, 0), (root, -1))
    axes.set(xlim=(-1, right + 1), ylim=(-1.5, top + 0.5))
    axes.set_title("Tree " + " ".join(map(str, code)), fontsize=10, wrap=True)
    axes.set_axis_off()
    figure.savefig(path, format="png", dpi=150)


def _draw_node(axes: Axes, tree: Tree, level: int, top: int, columns: Iterator[int]) -> float:
    """Draw a node and all that feeds it, and return its x. Each leaf takes a new column."""
    feeds = [(_draw_node(axes, branch, level + 1, top, columns), level + 1) for branch in tree]
    feeds = feeds or [(next(columns), top)]
    x = (feeds[0][0] + feeds[-1][0]) / 2
    for index, feed in enumerate(feeds, start=1):
        spread = _BOX_WIDTH * (index / (len(feeds) + 1) - 0.5)
        _arrow(axes, feed, (x + spread, level))
    _box(axes, x, level, "Inception", _BLOCK)
    return x


def _leaves(tree: Tree) -> int:
    return sum(map(_leaves, tree)) or 1


def _box(axes: Axes, x: float, y: float, text: str, fill: str, width: float = _BOX_WIDTH) -> None:
    corner = (x - width / 2, y - _BOX_HEIGHT / 2)
    axes.add_patch(Rectangle(corner, width, _BOX_HEIGHT, facecolor=fill, edgecolor=_INK))
    axes.text(x, y, text, ha="center", va="center", fontsize=9)


def _arrow(axes: Axes, start: tuple[float, float], end: tuple[float, float]) -> None:
    axes.annotate(
        "",
        xytext=(start[0], start[1] - _BOX_HEIGHT / 2),
        xy=(end[0], end[1] + _BOX_HEIGHT / 2),
        arrowprops={"arrowstyle": "-|>", "color": _INK, "shrinkA": 0, "shrinkB": 0},
    )
