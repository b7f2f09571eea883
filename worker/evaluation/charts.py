"""The picture that `recallq calibrate` draws."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from worker.evaluation.calibration import Fitted, Trial
from worker.evaluation.fitting import Table
from worker.selection.rule import KINDS, MISS_COST, Rule


def draw_tradeoff(fitted: Fitted, path: Path) -> None:
    """Misses against wrong picks as the threshold slides, for the fitted rule and for the logit alone."""
    by_kind = {kind: [trial for trial in fitted.trials if trial.kind == kind] for kind in KINDS}
    by_kind = {kind: own for kind, own in by_kind.items() if any(trial.ids for trial in own)}
    figure = Figure(figsize=(5.5 * len(by_kind), 4.4), layout="constrained")
    for axes, (kind, own) in zip(
        figure.subplots(1, len(by_kind), squeeze=False)[0], by_kind.items(), strict=True
    ):
        _draw_kind(axes, own, getattr(fitted.profile.calibration, kind))
        axes.set(title=f"{kind.title()}, {len(own):,} turns", xlabel="Wrong picks", ylabel="Misses")
    figure.savefig(path, dpi=120, format="png")


def _draw_kind(axes: Axes, trials: Sequence[Trial], rule: Rule) -> None:
    table = Table([trial.sample for trial in trials])
    plain = type(rule)(limit=rule.limit)
    curve = table.curve(plain)
    plain = plain.moved_to(float(curve.thresholds[curve.best()[1]]))
    reach = 1.0
    for each, label, colour in ((plain, "logit alone", "#8a8a8a"), (rule, "fitted rule", "#1f6fb2")):
        curve = table.curve(each)
        at = abs(curve.thresholds - each.threshold).argmin()
        wrong, misses = curve.wrong_picks[at], curve.misses[at]
        label += f": cost {MISS_COST * misses + wrong:.0f} at threshold {each.threshold:g}"
        axes.plot(curve.wrong_picks, curve.misses, color=colour, label=label, marker="o", markevery=[at])
        reach = max(reach, wrong)
    axes.set(xlim=(0, 2 * reach), ylim=(0, 1.05 * max(table.wanted, 1)))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#ececec")
    axes.legend(frameon=False, loc="upper right")
