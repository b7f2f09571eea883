"""The picture that `recallq calibrate` draws. It needs matplotlib, from the `charts` extra."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from worker.evaluation.calibration import Fitted
from worker.evaluation.figures import figures
from worker.evaluation.trials import Trial
from worker.selection.rule import Rule

_STEPS = 6  # to either side of the threshold


def draw_tradeoff(fitted: Fitted, path: Path) -> None:
    """Each set's recall against its picks a turn as the threshold slides, with a dot where it stands."""
    kinds = list(dict.fromkeys(trial.kind for trial in fitted.trials))
    figure = Figure(figsize=(5.5 * len(kinds), 4.4), layout="constrained")
    for axes, kind in zip(figure.subplots(1, len(kinds), squeeze=False)[0], kinds, strict=True):
        trials = [trial for trial in fitted.trials if trial.kind == kind]
        for name in dict.fromkeys(trial.set_name for trial in trials):
            own = [trial for trial in trials if trial.set_name == name]
            _draw_set(axes, own, getattr(fitted.profile.calibration, kind))
        axes.set(xlabel=f"{kind.title()} a turn", ylabel="Recall", xlim=0, ylim=(0, 1))
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(color="#ececec")
        axes.legend(frameon=False, loc="lower right")
    figure.savefig(path, dpi=120, format="png")


def _draw_set(axes: Axes, trials: Sequence[Trial], rule: Rule) -> None:
    rules = [rule.with_bar(rule.bar() + shift) for shift in np.linspace(-3, 3, 2 * _STEPS + 1).tolist()]
    points = [figures(trials[0].kind, "all", [trial.judge(each) for trial in trials]) for each in rules]
    picks, recall = [each.picks_a_turn for each in points], [each.recall or 0 for each in points]
    axes.plot(picks, recall, label=trials[0].set_name.replace("$", r"\$"), marker="o", markevery=[_STEPS])
