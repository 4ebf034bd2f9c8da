import copy

import numpy as np
import pytest
import torch
from torch import nn

from seqrl.nn import tape
from seqrl.nn.tape import Taped


class Doubler(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight, self.calls = nn.Parameter(torch.tensor([2.0])), 0
        self.taped = Taped(self.forward)

    def forward(self, x, negated=False):
        self.calls += 1
        y = self.weight[0] * (-x if negated else x)
        return {"y": y, "gradient": torch.autograd.grad(y.square().sum(), self.weight)[0]}


def floats(*values):
    return np.array(values, np.float32)


def test_a_tape_follows_its_arguments_and_the_weights_without_calling_again():
    doubler = Doubler()
    first = doubler.taped(x=floats(1, 2))
    doubler.weight.data.fill_(3)
    second = doubler.taped(x=floats(0, -1))
    assert (first["y"].tolist(), first["gradient"].tolist()) == ([2, 4], [20])
    assert (second["y"].tolist(), second["gradient"].tolist()) == ([0, -3], [6])
    assert doubler.calls == 1


def test_other_shapes_and_flags_get_tapes_of_their_own_up_to_a_limit():
    doubler = Doubler()
    for size in [*range(1, 10), 1]:
        for negated in (False, True):
            result = doubler.taped(x=np.ones(size, np.float32), negated=negated)
            assert result["y"].tolist() == [-2 if negated else 2] * size
    assert len(doubler.taped._tapes) == tape.MAX_TAPES


def test_a_scalar_or_a_dtype_is_never_taken_for_an_earlier_one():
    taped = Taped(lambda x, k: {"y": x * float(k)})
    calls = [
        (np.array([1]), np.float32(1)),
        (floats(0.5), np.float32(1)),
        (floats(0.5), np.float32(4)),
    ]
    assert [taped(x=x, k=k)["y"].item() for x, k in calls] == [1, 0.5, 2]


def test_a_copy_reads_its_own_weights():
    doubler = Doubler()
    doubler.taped(x=floats(1))
    other = copy.deepcopy(doubler)
    other.weight.data.fill_(5)
    assert [one.taped(x=floats(1))["y"].item() for one in (doubler, other)] == [2, 5]


def test_memory_that_is_added_to_starts_afresh_and_an_argument_is_never_changed():
    def add_up(x):
        total = torch.zeros(2) + torch.tensor([0.0, 1]).add_(x)
        total[:1] += x.mul_(2)
        return {"total": total.unsqueeze_(0), "noise": torch.rand(1)}

    taped, x = Taped(add_up), floats(3)
    results = [taped(x=x) for _ in range(3)]
    assert [result["total"].tolist() for result in results] == [[[9, 4]]] * 3
    assert len({result["noise"].item() for result in results}) == 3
    assert x.tolist() == [3]


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x * x.sum().item(),
        lambda x: x[x > 0],
        lambda x: x * x.tolist()[0],
        lambda x: torch.from_numpy(x.numpy() + 1),
    ],
)
def test_a_function_that_reads_values_is_refused(function):
    with pytest.raises(TypeError, match="a tape can't follow"):
        Taped(lambda x: {"y": function(x)})(x=floats(1, -1))


def test_a_large_function_runs_without_a_tape(monkeypatch):
    monkeypatch.setattr(tape, "MAX_BYTES", 100)
    doubler = Doubler()
    results = [doubler.taped(x=np.full(100, value, np.float32)) for value in (1, 2)]
    assert [result["y"][0] for result in results] == [2, 4]
    assert doubler.calls == 3  # one was given up
