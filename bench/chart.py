# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""A bar chart, as SVG."""

from collections.abc import Sequence
from html import escape

LEFT, WIDTH, TOP, ROW, BAR = 210, 440, 56, 38, 14
OURS, PEER = "#1766ab", "#b8b8b8"


def draw_chart(peer: str, rows: Sequence[tuple[str, float, float]]) -> str:
    """Each row is a label, our time and the peer's. Rows differ in scale, so both are written."""
    def bar(x: float, y: int, length: float, colour: str, text: str) -> str:
        return (f'<rect x="{x}" y="{y}" width="{length:.1f}" height="{BAR}" fill="{colour}"/>'
                f'<text x="{x + length + 6:.1f}" y="{y + BAR - 2}">{escape(text)}</text>')

    width, height = LEFT + WIDTH + 80, TOP + ROW * len(rows) + 4
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        'font-family="sans-serif" font-size="12">',
        f'<rect width="{width}" height="{height}" fill="white"/>',
        '<text x="10" y="20" font-size="14" font-weight="bold">'
        'A hit with no system call: get + put, each row scaled to its slower bar</text>',
        bar(LEFT, 30, BAR, OURS, "verbs-ext"),
        bar(LEFT + 110, 30, BAR, PEER, peer),
    ]
    for number, (label, ours, theirs) in enumerate(rows):
        y, scale = TOP + ROW * number, WIDTH / max(ours, theirs)
        parts += [
            f'<text x="{LEFT - 8}" y="{y + BAR + 4}" text-anchor="end">{escape(label)}</text>',
            bar(LEFT, y, ours * scale, OURS, f"{ours:.1f} ns"),
            bar(LEFT, y + BAR + 1, theirs * scale, PEER, f"{theirs:.1f} ns"),
        ]
    return "\n".join([*parts, "</svg>\n"])
