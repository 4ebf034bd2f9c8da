"""A study's conclusion, in plain sentences."""

from collections.abc import Sequence

from seqrl.report.reader import TrialRecord
from seqrl.report.statistics import MIN_SEEDS, Effect
from seqrl.report.text import number

MOST_CLAIMS = 4


def caveats(trials: Sequence[TrialRecord]) -> list[str]:
    """What the scores leave out."""
    counts = {
        "failed, and have no score": sum(trial.status == "failed" for trial in trials),
        "are unfinished": sum(trial.status not in ("completed", "failed") for trial in trials),
        "found no valid sequence": sum(t.status == "completed" and t.score is None for t in trials),
    }
    return [f"{count} of {len(trials)} trials {what}." for what, count in counts.items() if count]


def claims(effects: Sequence[Effect]) -> list[str]:
    judged = [effect for effect in effects if effect.seeds >= MIN_SEEDS]
    if not judged:
        return [f"There are too few seeds to tell: a comparison needs at least {MIN_SEEDS}."]
    clear = sorted((e for e in judged if e.is_clear), key=lambda effect: -abs(effect.difference))
    sentences = [_claim(effect) for effect in clear[:MOST_CLAIMS]]
    if len(clear) > MOST_CLAIMS:
        sentences.append(f"{len(clear) - MOST_CLAIMS} more comparisons are clear too.")
    open_settings = dict.fromkeys(
        e.setting for e in judged if all(c.setting != e.setting for c in clear)
    )
    if open_settings:
        seeds = min(effect.seeds for effect in judged)
        sentences.append(
            f"There is no clear difference from {' or '.join(open_settings)} at {seeds} seeds."
        )
    return sentences


def _claim(effect: Effect) -> str:
    low, high = sorted((abs(effect.low), abs(effect.high)))
    return (
        f"{effect.setting}={number(effect.value)} is better than {number(effect.against)}"
        f"{f' on {effect.within}' if effect.within else ''} by {number(abs(effect.difference), 3)} "
        f"(95% interval {number(low, 3)} to {number(high, 3)})."
    )
