"""Figures, as a table and as a chart."""

import statistics
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from html import escape
from typing import TypeVar

T = TypeVar("T")


@dataclass
class Figure:
    measure: str
    value: float
    unit: str
    # What the value was computed from.
    basis: str = ""
    at_least: float | None = None
    at_most: float | None = None

    def cells(self) -> list[str]:
        goal = met = ""
        if self.at_least is not None:
            goal, met = f"≥ {self.at_least:g}", "yes" if self.value >= self.at_least else "NO"
        if self.at_most is not None:
            goal, met = f"≤ {self.at_most:g}", "yes" if self.value <= self.at_most else "NO"
        digits = 0 if self.value >= 20 or self.value == 0 else 2
        return [self.measure, f"{self.value:,.{digits}f}{self.unit}", goal, met, self.basis]


def interleave(rounds: int, runs: Mapping[str, Callable[[], T]]) -> dict[str, list[T]]:
    """Runs each in turn, with another going first in each round."""
    names = list(runs)
    samples: dict[str, list[T]] = {name: [] for name in names}
    for first in range(rounds):
        for offset in range(len(names)):
            name = names[(first + offset) % len(names)]
            samples[name].append(runs[name]())
            print(f"  {name}: {samples[name][-1]}", file=sys.stderr)
    return samples


def medians(samples: Mapping[str, list[float]]) -> dict[str, float]:
    return {name: statistics.median(values) for name, values in samples.items()}


def spread(seconds: list[float]) -> str:
    return f"{statistics.median(seconds):.2f} s ({min(seconds):.2f}–{max(seconds):.2f})"


def table(figures: list[Figure]) -> str:
    rows = [["measure", "result", "goal", "met", "from"], ["---"] * 5, *(figure.cells() for figure in figures)]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def chart(panels: Mapping[str, Mapping[str, float]]) -> str:
    """Bars of seconds, with a scale for each panel."""
    parts, y = [], 8
    for title, seconds in panels.items():
        y += 28
        parts.append(f'<text x="16" y="{y - 8}" font-weight="bold">{escape(title)}</text>')
        for name, value in seconds.items():
            width = 420 * value / max(seconds.values())
            colour = "#1f6feb" if name.startswith("shadowmerge") else "#9aa4af"
            parts.append(f'<text x="190" y="{y + 14}" text-anchor="end">{escape(name)}</text>')
            parts.append(f'<rect x="198" y="{y}" width="{width:.1f}" height="18" fill="{colour}"/>')
            parts.append(f'<text x="{204 + width:.1f}" y="{y + 14}">{value:.2f} s</text>')
            y += 24
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="690" height="{y + 12}" font-family="sans-serif" font-size="13">',
            '<rect width="100%" height="100%" fill="white"/>',
            *parts,
            "</svg>\n",
        ]
    )
