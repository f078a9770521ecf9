#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Rewrites the matrix in docs/internals/matrix.md from the recorded results."""

import argparse
import sys
from dataclasses import dataclass
from pathlib import Path

TOP = Path(__file__).resolve().parents[2]
PAGE = TOP / "docs/internals/matrix.md"
BEGIN, END = "<!-- matrix: begin -->\n", "<!-- matrix: end -->\n"
OURS = {"control": "never invalidates", "ummunotify": "`ummunotify`",
        "userfaultfd": "`userfaultfd`", "pagemap": "`pagemap`", "none": "`none`"}
PEERS = {"ucx": "UCX", "libfabric": "libfabric"}
SUBJECTS = OURS | PEERS
NOT_APPLICABLE = "-"

Cell = tuple[str, str]  # a change and a kind
Grid = dict[Cell, str]
Results = dict[str, dict[str, Grid]]  # by subject, then by place
Verdicts = tuple[str, ...]  # one for each subject


@dataclass
class Row:
    verdicts: Verdicts
    changes: list[str]
    kinds: set[str]


def read_grid(path: Path) -> Grid:
    lines = path.read_text(encoding="utf-8").splitlines()
    head, *rows = (line.split("\t") for line in lines if line[:1] != "#")
    return {(row[0], kind): verdict for row in rows
            for kind, verdict in zip(head[1:], row[1:], strict=True)}


def read_results() -> Results:
    results: Results = {subject: {} for subject in SUBJECTS}
    for path in sorted(TOP.glob("*/matrix/results/*.tsv")):
        subject, place = path.stem.split("@")
        results[subject][place] = read_grid(path)
    return results


def applicable(grid: Grid) -> set[Cell]:
    return {cell for cell in grid if grid[cell] != NOT_APPLICABLE}


def check_same_cells(results: Results) -> None:
    """A monitor that made a call fail must not pass for not applicable."""
    for subject in OURS:
        for place, grid in results[subject].items():
            odd = applicable(grid) ^ applicable(results["control"][place])
            if odd:
                sys.exit(f"{subject}@{place} and the control differ in "
                         f"what applies: {sorted(odd)}")


def word(verdict: str) -> str:
    if verdict in ("stale", "limit", "broken"):
        return f"**{verdict}**"
    return verdict.replace(":", ": ")


def merge(places: dict[str, Grid], cell: Cell) -> str:
    seen: dict[str, list[str]] = {}
    for place, grid in places.items():
        if grid.get(cell, NOT_APPLICABLE) != NOT_APPLICABLE:
            seen.setdefault(word(grid[cell]), []).append(place)
    if len(seen) > 1:
        return "; ".join(f"{verdict} ({', '.join(where)})"
                         for verdict, where in seen.items())
    return next(iter(seen), "not run")


def fold(cells: dict[Cell, Verdicts], changes: list[str]) -> list[Row]:
    """In a row, every pair of a change and a kind that applies is alike."""
    rows: list[Row] = []
    for change in changes:
        own = {cell[1]: cells[cell] for cell in cells if cell[0] == change}
        for verdicts in dict.fromkeys(own.values()):
            kinds = {kind for kind in own if own[kind] == verdicts}
            for row in rows:
                if row.verdicts == verdicts and all(
                        cells.get((one, kind), verdicts) == verdicts
                        for one in [*row.changes, change]
                        for kind in row.kinds | kinds):
                    row.changes.append(change)
                    row.kinds |= kinds
                    break
            else:
                rows.append(Row(verdicts, [change], kinds))
    return rows


def table(head: list[str], rows: list[list[str]]) -> str:
    lines = ["| " + " | ".join(row) + " |\n" for row in [head, *rows]]
    lines.insert(1, "|---" * len(head) + "|\n")
    return "".join(lines)


def name_kinds(chosen: set[str], kinds: list[str]) -> str:
    rest = [kind for kind in kinds if kind not in chosen]
    if not rest:
        return "all"
    if len(rest) < len(chosen):
        return "all but " + ", ".join(rest)
    return ", ".join(kind for kind in kinds if kind in chosen) or "none"


def totals(cells: dict[Cell, Verdicts]) -> str:
    columns = list(zip(*cells.values()))
    names = list(SUBJECTS.values())

    def count(column: Verdicts, name: str) -> str:
        # Where kernels differ, the worse verdict counts.
        order = ["broken", "stale", "limit", "bypassed", "fresh", "not run"]
        return str(sum(next(one for one in order if one in text) == name
                       for text in column))

    return table([f"Of {len(cells)} cells", *names],
                 [[name, *(count(column, name) for column in columns)]
                  for name in ("fresh", "bypassed", "limit", "stale",
                               "not run")])


def stale_rows(cells: dict[Cell, Verdicts], changes: list[str],
               kinds: list[str]) -> list[list[str]]:
    """The control is left out, as it goes stale wherever pages are replaced."""
    stale = {cell: tuple(SUBJECTS[one] + (" (limit)" if "limit" in verdict else "")
                         for one, verdict in zip(SUBJECTS, verdicts)
                         if one != "control" and "**" in verdict)
             for cell, verdicts in cells.items()}
    return [[", ".join(row.verdicts), ", ".join(row.changes), name_kinds(row.kinds, kinds)]
            for row in fold(stale, changes) if row.verdicts]


def render(results: Results) -> str:
    control = results["control"]
    every = list(next(iter(control.values())))
    changes = list(dict.fromkeys(change for change, _ in every))
    kinds = list(dict.fromkeys(kind for _, kind in every))
    ran = set().union(*map(applicable, control.values()))
    cells = {cell: tuple(merge(results[one], cell) for one in SUBJECTS)
             for cell in every if cell in ran}

    return "\n".join([
        totals(cells),
        "These moved old bytes. A row stands for those of its pairs that apply.\n",
        table(["Cache", "Change", "Memory"], stale_rows(cells, changes, kinds)),
    ])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true",
                        help="change nothing; fail if the page is out of date")
    check = parser.parse_args().check

    results = read_results()
    check_same_cells(results)
    old = PAGE.read_text(encoding="utf-8")
    before, begin, rest = old.partition(BEGIN)
    _, end, after = rest.partition(END)
    if not end:
        sys.exit(f"{PAGE} lacks the markers of the matrix")
    new = f"{before}{begin}\n{render(results)}\n{end}{after}"
    if not check:
        PAGE.write_text(new, encoding="utf-8")
    elif new != old:
        sys.exit(f"{PAGE} disagrees with the results: run scripts/matrix")


if __name__ == "__main__":
    main()
