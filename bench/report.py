#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Turns the results that scripts/bench collected into ratios, tables and a chart."""

import argparse
import json
import platform
import re
import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from chart import draw_chart

HITS = {
    "hit-1": "1 region",
    "hit-1000": "1,000 regions",
    "hit-100000": "100,000 regions",
    "hit-remote": "1,000 regions, remote keys that are kept",
    "hit-part": "4 KiB of a 1 MiB region",
    "hit-mixed": "mixed sizes, 4 KiB to 1 GiB",
    "hit-mixed-part": "4 KiB of mixed sizes",
    "hit-threads-same": "two threads, one region",
    "hit-threads-apart": "two threads, a region each",
    "hit-pools-1": "4 KiB of one pool",
    "hit-pools-8": "4 KiB of eight pools",
}
CHURN = {
    **{f"churn-{kibibytes}-{uses}": f"map {size}, use it {times}, unmap"
       for kibibytes, size in [(4, "4 KiB"), (64, "64 KiB"), (1024, "1 MiB"), (16384, "16 MiB")]
       for uses, times in [(1, "once"), (12, "12 times")]},
    "churn-discards-gets": "a get beside a thread that discards",
    "churn-discards-neighbour": "that thread's step",
    "churn-unmaps-gets": "a get beside a thread that unmaps",
    "churn-unmaps-neighbour": "that thread's step",
    "churn-realloc": "resize a buffer and use it",
    "churn-invalidate": "use 4 KiB of a large mapping, and invalidate it",
    "churn-shared": "use 4 KiB of shared memory",
    "churn-none": "use 4 KiB with no monitor",
}
STREAMS = {
    "stream-growing": "a buffer that grows",
    "stream-appended": "the same, written only as it grows",
    "stream-sliding": "a window that slides",
    "stream-chunks": "an array sent chunk by chunk",
    "stream-slices": "random slices of an array",
    "stream-blocks": "runs of KV blocks",
    "stream-malloc": "1,000 buffers from `malloc`",
}
SCALING = {
    "scale-hit": "a hit, beside 1,000 or 10,000 remote keys",
    "scale-exclusive": "an exclusive get, of 1,000 or 10,000 held",
    "scale-remove_pool": "`remove_pool`, of 1,000 or 10,000",
    "scale-remove_pd": "`remove_pd`, of 100 or 1,000",
    "scale-slow-add_pool": "`add_pool` on 1 or 8 PDs",
    "scale-slow-remove_pool": "`remove_pool` on 1 or 8 PDs",
    "scale-slow-add_pd": "`add_pd` with 1 or 8 pools",
}
MESSAGES = {
    "messages-mixed": "1 in 8 is new",
    "messages-busy": "the same, beside a thread that allocates",
    "messages-new": "all are new",
}
MALLOCS = ["glibc", "jemalloc", "tcmalloc", "mimalloc"]
RATES = {
    "rate-reused": "reused buffers",
    "rate-neighbours": "neighbours being freed",
    "rate-sliding": "a sliding window",
    "rate-over-limit": "a working set of twice the limit",
}


class Results:
    """The median of each benchmark's repetitions, by CASE/CONTENDER."""

    def __init__(self, files: Iterable[Path]) -> None:
        samples: defaultdict[str, list[float]] = defaultdict(list)
        self.context: dict[str, str] = {}
        for file in files:
            run = json.loads(file.read_text())
            self.context = run["context"]
            for result in run["benchmarks"]:
                if result["run_type"] == "iteration":
                    samples["/".join(result["name"].split("/")[:2])].append(result["value"])
        self.medians = {name: statistics.median(values) for name, values in samples.items()}

    def __getitem__(self, name: str) -> float:
        return self.medians[name]


def table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in [head, *rows]]
    return "\n".join([lines[0], "|---" * len(head) + "|", *lines[1:]]) + "\n"


def message_table(folder: Path) -> str:
    def rows() -> Iterator[list[str]]:
        for malloc in MALLOCS:
            r = Results(folder.glob(f"{malloc}-*.json"))
            for case, label in MESSAGES.items():
                ours, off = (r[f"{case}/{who}"] / 1000 for who in ("ours", "plain"))
                ucx = r.medians.get(f"{case}/ucx", 0) / 1000
                yield [malloc, label, f"{ours:.1f}", f"{off:.1f}",
                       f"{ucx:.1f}" if ucx else "does not start",
                       f"{ours / off:.2f} x", f"{ours / ucx:.2f} x" if ucx else ""]

    return table(["malloc", "Buffers", "Ours, µs", "No cache", "UCX", "Ours / no cache",
                  "Ours / UCX"], rows())


def churn_table(r: Results) -> str:
    def row(case: str, label: str) -> list[str]:
        ours, plain = (r[f"{case}/{who}"] for who in ("ours", "plain"))
        return [label, f"{ours / 1000:,.1f}", f"{ours / plain:.2f} x"]

    return table(["Step", "Ours, µs", "Ours / no cache"],
                 (row(case, label) for case, label in CHURN.items()))


def stream_table(r: Results) -> str:
    def row(case: str, label: str) -> list[str]:
        pinned = "" if case == "stream-malloc" else f"{r[f'{case}/pinned']:.2f} x"
        return [label, f"{r[f'{case}/ours']:,.0f}", f"{r[f'{case}/ucx']:,.0f}", pinned,
                f"{r[f'{case}/registered']:.2f} x"]

    return table(["Registrations", "Ours", "UCX", "Pinned / in use", "Registered / asked for"],
                 (row(case, label) for case, label in STREAMS.items()))


def scaling_table(r: Results) -> str:
    def row(case: str, label: str) -> list[str]:
        few, many = r[f"{case}/few"] / 1000, r[f"{case}/many"] / 1000
        return [label, f"{few:,.2f}", f"{many:,.2f}", f"{many / few:.2f} x"]

    return table(["µs for a call", "Few", "Many", "Ratio"],
                 (row(case, label) for case, label in SCALING.items()))


def ways_table(r: Results) -> str:
    ucx, probed = r["hit-1/ucx"], r["hit-probed/ours"]
    ways = [("by default, behind the probe", probed),
            ("a slice of a batch of 16", r["hit-batch/ours"]),
            ("a slice of a pool", r["hit-pools-1/ours"]),
            ("with the counter of `vext-bpf`", r["hit-counter-1/ours"]),
            ("with the module or `ORDERED_UNMAPS`", r["hit-1/ours"])]
    return table(["A hit", "ns", "Of the default", "Of UCX's"],
                 ([label, f"{time:.1f}", f"{time / probed:.2f} x", f"{time / ucx:.2f} x"]
                  for label, time in ways))


def hit_table(r: Results) -> str:
    def row(case: str, label: str) -> list[str]:
        ours, ucx, floor = (r[f"{case}/{who}"] for who in ("ours", "ucx", "floor"))
        return [label, f"{ours:.1f}", f"{ucx:.1f}", f"{floor:.1f}", f"{ours / ucx:.2f} x"]

    return table(["get + put, ns", "Ours", "UCX", "Floor", "Ours / UCX"],
                 (row(case, label) for case, label in HITS.items()))


def cost_rows(folder: Path, r: Results) -> Iterator[list[str]]:
    def ratio(label: str, ours: float, what: str, base: float, unit: str = "ns") -> list[str]:
        return [label, f"{ours:,.0f} {unit}", f"{what}: {base:,.0f} {unit}", f"{ours / base:.2f} x"]

    probe, miss = r["hit-probed/floor"], r["miss-100000/ours"]
    yield ratio("a hit behind the probe", r["hit-probed/ours"], "the bare ioctl", probe)
    yield ratio("a hit with the counter", r["hit-counter-1/ours"], "with no probe",
                r["hit-counter-1/unprobed"])
    if "hit-pagemap/ours" in r.medians:
        yield ratio("a hit of 64 KiB under `pagemap`", r["hit-pagemap/ours"], "its io_uring pin",
                    r["hit-pagemap/pin"])
    yield ratio("p99 of hits beside constant unmapping", r["p99/ours"], "quiet", r["p99/quiet"])
    yield ratio("the same behind the probe", r["p99-probed/ours"], "quiet", r["p99-probed/quiet"])
    for who, label in [("hit", "a hit"), ("put-elsewhere", "a put from another thread"),
                       ("query", "query")]:
        yield ratio(f"{label} among 2,000 threads", r[f"crowd-2000/{who}"], "among two",
                    r[f"crowd-2/{who}"])
    yield ratio("a put from another thread", r["crowd-2/put-elsewhere"], "from the same",
                r["crowd-2/put"])
    yield ratio("our share of a miss at 100,000 regions", miss, "at 100", r["miss-100/ours"])
    yield ratio("the same", miss, "an uncached 4 KiB io_uring pin", r["miss-pin/floor"])
    yield ratio("deferring signals, twice for a get that is not kept", 2 * r["miss-signals/floor"],
                "that pin", r["miss-pin/floor"])
    for who, label in [("ours", "map, touch, get, put and unmap, with admission off"),
                       ("floor", "the same under a bare userfaultfd monitor"),
                       ("ucx", "the same under UCX")]:
        yield ratio(label, r[f"cycle/{who}"], "with no get", r["cycle/plain"])
    yield ratio("a get of a new mapping among 10,000 mappings", r["new-mapping-10000/ours"],
                "among 100", r["new-mapping-100/ours"])
    for case, size in [("memory", "4 KiB"), ("memory-large", "1 MiB")]:
        yield ratio(f"memory for a region of {size}", r[f"{case}/ours"], "UCX", r[f"{case}/ucx"],
                    "bytes")
    probed, unprobed = (Results([folder / f"adapter-{n}.json"])["hit-1/ucx"] for n in (0, 1))
    yield ratio("UCX's hit under `vext run --ucx`", probed, "the bare ioctl", probe)
    yield ratio("the same with no probe", unprobed, "without us", r["hit-1/ucx"])
    adapted = Results([folder / "adapter-on.json"])
    yield ratio("UCX under `vext run --ucx`: map 64 KiB, use it once, unmap",
                adapted["short-lives/ucx"], "without us", r["short-lives/ucx"])
    yield ratio("the same, for 1,000 buffers from `malloc`", adapted["stream-malloc/ucx"],
                "without us", r["stream-malloc/ucx"], "MRs")
    yield ["memory for a thread", f"{r['memory-thread/ours']:,.0f} bytes", "", ""]
    yield ["mappings added by 100,000 adjacent buffers", f"{r['mappings-added/ours']:,.0f}", "", ""]
    yield ["wake-ups in 250 ms of idling", f"{r['idle/ours']:.0f}", "", ""]


def rate_table(native: Results, guest: Results | None) -> str:
    columns = [("userfaultfd", native, "ours"), ("UCX", native, "ucx")]
    if guest:
        columns += [("ummunotify, in the guest", guest, "ours"), ("UCX, there", guest, "ucx")]
    return table(["Hit rate, %", *(name for name, _, _ in columns)],
                 ([label, *(f"{results[f'{case}/{who}']:.1f}" for _, results, who in columns)]
                  for case, label in RATES.items()))


def hardware(context: dict[str, str]) -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return (f"{model[1] if model else platform.machine()}, {context['num_cpus']} CPUs at "
            f"{context['mhz_per_cpu']} MHz, Linux {platform.release().split('-')[0]}, "
            f"monitor {context['monitor']}, UCX {context['ucx']}.\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="the folder of native-*.json and guest.json")
    parser.add_argument("--docs", type=Path, help="rewrite performance.md and its chart here")
    arguments = parser.parse_args()

    native = Results(sorted(arguments.results.glob("native-*.json")))
    guest_file = arguments.results / "guest.json"
    guest = Results([guest_file]) if guest_file.exists() else None
    sections = {
        "machine": hardware(native.context),
        "streams": stream_table(native),
        "scaling": scaling_table(native),
        "messages": message_table(arguments.results),
        "churn": churn_table(native),
        "rates": rate_table(native, guest),
        "ways": ways_table(native),
        "hits": hit_table(native),
        "costs": table(["Case", "Measured", "Beside", "Ratio"],
                       cost_rows(arguments.results, native)),
    }
    print("\n".join(sections.values()))

    chart = draw_chart(f"UCX {native.context['ucx']}",
                       [(label, native[f"{case}/ours"], native[f"{case}/ucx"])
                        for case, label in HITS.items()])
    (arguments.docs or arguments.results).joinpath("performance.svg").write_text(chart)
    if arguments.docs:
        page = arguments.docs / "performance.md"
        for name, text in sections.items():
            begin, end = f"<!-- scripts/bench: {name} -->\n", "<!-- end -->"
            before, rest = page.read_text().split(begin)
            page.write_text(f"{before}{begin}\n{text}\n{end}{rest.split(end, 1)[1]}")


if __name__ == "__main__":
    main()
