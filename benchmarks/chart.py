"""The README's chart: recall against milliseconds."""

from matplotlib.figure import Figure

OURS, THEIRS = "#1f6feb", "#6e7781"


def draw_turns(with_examples, without_examples, times, embedding_ms, path):
    """The first two are the held-out set's figures for facts. `times` holds each contender's mean."""
    figure = Figure(figsize=(10, 4.2), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    peers = sorted((ms, name) for name, ms in times.items() if not name.startswith("recallq"))
    titles = {"Facts with examples": with_examples, "Facts without examples": without_examples}
    for axes, (title, own) in zip(panels, titles.items(), strict=True):
        _point(axes, times["recallq"], own.recall, "recallq, a whole turn", OURS)
        _point(axes, embedding_ms, own.recall_by_cosine, "Nearest by cosine", THEIRS)
        for n, (ms, name) in enumerate(peers):
            _peer(axes, ms, own.recall_by_reranker, name, drop=24 + 14 * n)
        axes.set_title(f"{title}, {own.picks_a_turn:.1f} a turn for everyone", loc="left")
        axes.set(xlabel="Milliseconds a turn", ylim=(0, 1), xlim=(-0.03 * peers[-1][0], 1.08 * peers[-1][0]))
        axes.yaxis.set_major_formatter("{x:.0%}")
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(color="#f0f0f0")
        axes.set_axisbelow(True)
    panels[0].set_ylabel("Needed facts found, on held-out chat")
    figure.savefig(path, dpi=110)


def _point(axes, ms, recall, name, colour):
    axes.plot(ms, recall, "o", color=colour, markersize=8)
    label = f"{name}: {recall:.0%}, {ms:.0f} ms"
    axes.annotate(label, (ms, recall), (0, 8), textcoords="offset points", color=colour)


def _peer(axes, ms, recall, name, drop):
    """The peers run one model, so they share a recall, and their labels hang at different depths."""
    axes.plot(ms, recall, "s", color=THEIRS, markersize=7)
    axes.annotate(
        f"Reranking by {name}: {recall:.0%}, {ms:.0f} ms",
        (ms, recall),
        (0, -drop),
        textcoords="offset points",
        color=THEIRS,
        fontsize=8.5,
        ha="right",
        arrowprops={"arrowstyle": "-", "color": "#d0d7de", "relpos": (1, 1)},
    )
