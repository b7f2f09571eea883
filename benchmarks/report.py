"""Figures as Markdown tables, each with its target beside it."""

import numpy as np


def table(title, rows):
    """Each row is a dict from heading to cell. A cell that is missing or None stays empty."""
    headings = list(dict.fromkeys(heading for row in rows for heading in row))
    cells = [headings, *([_cell(row.get(heading)) for heading in headings] for row in rows)]
    first, *rest = (f"| {' | '.join(line)} |" for line in cells)
    print(f"{title}\n", first, "|---" * len(headings) + "|", *rest, "", sep="\n", flush=True)


def figure_table(title, figures):
    table(title, [{"Figure": name, "Result": value} for name, value in figures.items()])


def at_least(value, target, form="{:.2f}x"):
    return _against(value, "≥", target, form, met=value >= target)


def at_most(value, target, form="{:.1f} ms"):
    return _against(value, "≤", target, form, met=value <= target)


def percent(share):
    return None if share is None else f"{share:.1%}"


def spread(milliseconds):
    p50, p95 = np.percentile(milliseconds, [50, 95])
    return {"Mean ms": np.mean(milliseconds), "p50": p50, "p95": p95}


def _against(value, sign, target, form, met):
    return f"{form.format(value)} ({sign} {form.format(target)}: {'met' if met else 'MISSED'})"


def _cell(value):
    if isinstance(value, str | None):
        return value or ""
    decimals = 0 if isinstance(value, int) or abs(value) >= 100 else 1 if abs(value) >= 10 else 2
    return f"{value:,.{decimals}f}"
