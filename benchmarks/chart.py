"""The README's chart."""

from matplotlib.figure import Figure


def draw_turns(figures, path):
    times = sorted(figures["ms"].items(), key=lambda entry: -entry[1]["mean"])
    figure = Figure(figsize=(8, 2.9), layout="constrained")
    axes = figure.subplots()
    for name, spread in times:
        ours, pairs = name.startswith("recallq"), figures["pairs"].get(name, figures["pairs"]["peers"])
        bar = axes.barh(name, spread["mean"], color="#1f6feb" if ours else "#afb8c1")
        axes.bar_label(bar, [f"{spread['mean']:.0f} ms, {pairs:.0f} pairs"], padding=4)
    axes.set_title("A whole recallq turn, against the peers' reranking alone (mean, two cores)", loc="right")
    axes.margins(x=0.25)
    axes.set_xticks([])
    axes.tick_params(left=False)
    axes.spines[:].set_visible(False)
    figure.savefig(path, dpi=110)
