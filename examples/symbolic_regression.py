"""Find a formula that fits data: a search over sequences of variable length.

    seqrl search examples/symbolic_regression.py:problem --evaluations 1000

A formula is written in postfix, so that `x x * 1 +` is x * x + 1.
"""

import operator

import numpy as np

from seqrl_envs.problem import Problem

X = np.linspace(-2, 2, 41)
Y = X**3 + X**2 + X  # Nguyen's first benchmark.

TOKENS = ["x", "1", "+", "-", "*", "end"]
OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul}


def simplest(sequence):
    """Drop what has no effect: an operator that lacks operands, and operands left unused."""
    stack = []
    for value in sequence:
        if TOKENS[value] not in OPERATORS:
            stack.append([value])
        elif len(stack) >= 2:
            stack[-2:] = [[*stack[-2], *stack[-1], value]]
    return max(stack, key=len, default=[])


def compute(sequence, leaves, apply):
    stack = []
    for token in (TOKENS[value] for value in sequence):
        if token in OPERATORS:
            stack[-2:] = [apply(token, *stack[-2:])]
        else:
            stack.append(leaves[token])
    return stack[0]


def error(sequence):
    guess = compute(sequence, {"x": X, "1": 1.0}, lambda op, a, b: OPERATORS[op](a, b))
    return np.sqrt(np.mean((guess - Y) ** 2))


def formula(sequence):
    return compute(sequence, {"x": "x", "1": "1"}, lambda op, a, b: f"({a} {op} {b})")


problem = Problem.sequence(
    error,
    length=15,
    values=len(TOKENS),
    goal="min",
    terminator=TOKENS.index("end"),
    valid=lambda sequence: bool(simplest(sequence)),
    canonical=simplest,
    name="symbolic regression",
)
