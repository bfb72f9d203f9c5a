"""What the paired tests say of two runs, in one sentence."""

from collections.abc import Mapping

from wce_lightning.evaluation.intervals import ALPHA
from wce_lightning.reporting.compare.differences import Pair, p_text
from wce_lightning.text import counted, listed


def verdict(pair: Pair) -> str:
    """Say in which scores a run beats the first or loses to it, and in which the tests cannot tell."""
    if not pair.frames:
        return f"{pair.name} and {pair.reference} share no frames, so they were not tested against each other."
    frames = f"On {counted(pair.frames, 'frame')} from {counted(pair.groups, pair.unit)}"
    if not pair.tests:
        return f"{frames}, {pair.name} and {pair.reference} have no score in common that can be tested."
    if all(test["p"] is None for test in pair.tests.values()):
        return f"{frames}, {pair.name} cannot be tested against {pair.reference}: that takes several {pair.unit}s."

    by_outcome: dict[str, list[str]] = {"better": [], "worse": [], "open": []}
    for key, test in pair.tests.items():
        title = pair.title(key)
        numbers = f"{test['after']:.3f} against {test['before']:.3f}"
        if test["p"] is not None:
            numbers += f", p {p_text(test['p'], sign=True)}"
        by_outcome[_outcome(test)].append(f"{title[0].lower()}{title[1:]} ({numbers})")
    undecided = listed(by_outcome.pop("open"), "or")
    shown = [f"{outcome} than {pair.reference} in {listed(scores)}" for outcome, scores in by_outcome.items() if scores]
    if not shown:
        both = f"{pair.name} and {pair.reference}"
        return f"{frames}, the tests find no clear difference between {both} in {undecided}."
    rest = f"; the tests find no clear difference in {undecided}" if undecided else ""
    return f"{frames}, {pair.name} is {', but '.join(shown)}{rest}."


def _outcome(test: Mapping[str, float | None]) -> str:
    if test["p"] is None or test["p"] >= ALPHA:
        return "open"
    return "better" if (test["difference"] or 0) > 0 else "worse"
