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
        points = [
            ("recallq, a whole turn", times["recallq"], own.recall),
            ("Nearest by cosine", embedding_ms, own.recall_by_cosine),
            *((f"Reranking, {name}", ms, own.recall_by_reranker) for ms, name in peers),
        ]
        for (name, ms, recall), marker in zip(points, "oDs^vP", strict=False):
            colour, size = (OURS, 11) if marker == "o" else (THEIRS, 7)
            label = f"{name}: {recall:.0%} in {ms:.0f} ms"
            axes.plot(ms, recall, marker, color=colour, markersize=size, label=label, clip_on=False)
        axes.legend(loc="lower right", framealpha=1, labelcolor="linecolor", fontsize=9)
        axes.set_title(f"{title} ({own.picks_a_turn:.1f} a turn for all)", loc="left")
        axes.set(xlabel="Milliseconds a turn", xlim=0, ylim=(0, 1))
        axes.yaxis.set_major_formatter("{x:.0%}")
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(color="#f0f0f0")
    panels[0].set_ylabel("Needed facts found, on held-out chat")
    figure.savefig(path, dpi=110)
