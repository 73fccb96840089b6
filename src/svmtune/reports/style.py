"""What makes the plots look alike."""

from collections.abc import Sequence
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442")
_MARKERS = ("o", "s", "^", "D", "v", "P")
INK, FAINT = "#222222", "#b0b0b0"

VERBATIM: dict[str, Any] = {"parse_math": False, "usetex": False}
"""For text that comes from the user, in which a dollar sign is a dollar sign."""

Entry = tuple[Artist, object]
"""Something drawn, and its name in the legend."""


def colour(number: int) -> str:
    return _COLOURS[number % len(_COLOURS)]


def marker(number: int) -> str:
    return _MARKERS[number % len(_MARKERS)]


def axes_or_new(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot  # Importing it chooses a backend, which given axes do not need.

    return pyplot.subplots(layout="constrained")[1]


def mark_chosen(ax: Axes, x: float, y: float) -> Entry:
    star = ax.scatter(x, y, s=260, marker="*", color="#d55e00", edgecolors="white", zorder=5)
    return star, "chosen"


def finish(
    ax: Axes, x_label: str, y_label: str, entries: Sequence[Entry], *, on_top: bool = False
) -> Axes:
    """Label the axes and add the legend, with every name shown exactly as it is spelled.

    A plot that has no empty corner leaves room for its legend `on_top`.
    """
    ax.set_xlabel(x_label, **VERBATIM)
    ax.set_ylabel(y_label, **VERBATIM)
    ax.spines[["top", "right"]].set_visible(False)
    # Names go in afterwards, as Matplotlib would take one with a leading underscore for hidden.
    legend = ax.legend(
        [artist for artist, _ in entries],
        [" "] * len(entries),
        loc="upper center" if on_top else "best",
        ncols=3 if on_top else 1,
        fontsize="small",
        edgecolor="none",
        columnspacing=1,
        handletextpad=0.4,
    )
    for text, (_, name) in zip(legend.get_texts(), entries, strict=True):
        text.set(text=str(name), **VERBATIM)
    return ax
