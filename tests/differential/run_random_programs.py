#!/usr/bin/env python3
"""Judge many generated programs, or again the files that an earlier run wrote.

    run_random_programs.py [--count N] [--seed S] [--family NAME] [--out FOLDER] [--keep-refused]
    run_random_programs.py [--shrink] FILE ...

Each wrong program is written to the folder, with its inputs. Exit status 0 when none is wrong.
"""

import argparse
import collections
import multiprocessing
import re
import resource
import sys
import time
import traceback
from pathlib import Path

from judging import VERDICTS, Judgement, judge
from program_families import FAMILIES
from program_writer import write
from shrinking import shrink

COMPILE_ONE_IN = 23  # Prime, so that every family gets its share.
BATCH_ONE_IN = 5
PROGRAMS_PER_WORKER = 500  # A new process bounds the memory that JAX's caches take.
REPORT_EVERY = 100
TIME_LIMIT_S = 120


def timed(source, number):
    start = time.process_time()
    try:
        judgement = judge(source, always_compile=number % COMPILE_ONE_IN == 0, batched=number % BATCH_ONE_IN == 0)
    except Exception:
        judgement = Judgement("WRONG", "error while judging", traceback.format_exc())
    return judgement, time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


class Tally:
    def __init__(self):
        self.verdicts = collections.defaultdict(collections.Counter)
        self.seconds, self.kinds, self.notes = (collections.Counter() for _ in range(3))
        self.peak_kb = 0

    def add(self, family, judgement, seconds, peak_kb):
        for row in (family, "all"):
            self.verdicts[row][judgement.verdict] += 1
            self.seconds[row] += seconds
        self.kinds.update([f"WRONG in {family}: {judgement.kind}"] * (judgement.verdict == "WRONG"))
        self.notes.update(judgement.notes)
        self.peak_kb = max(self.peak_kb, peak_kb)

    def __str__(self):
        lines = [" " * 14 + "".join(f"{title:>9}" for title in (*VERDICTS, "CPU ms"))]
        for row, counts in sorted(self.verdicts.items(), key=lambda item: item[0] == "all"):
            cells = [*(counts[verdict] for verdict in VERDICTS), round(1000 * self.seconds[row] / counts.total())]
            lines.append(f"{row:14}" + "".join(f"{cell:9}" for cell in cells))
        lines += [f"{count:6} {text}" for text, count in sorted(self.kinds.items()) + sorted(self.notes.items())]
        total = self.verdicts["all"].total()
        return "\n".join([*lines, f"{total} programs, {self.seconds['all']:.0f} CPU s, {self.peak_kb // 1024} MB\n"])


def run(count, seed, families, out, kept):
    tally = Tally()
    context = multiprocessing.get_context("spawn")
    worker = context.Pool(1, maxtasksperchild=PROGRAMS_PER_WORKER)
    for number in range(count):
        family, name = families[number % len(families)], f"{seed}_{number // len(families)}"
        source = write(family, name)
        try:
            judgement, *costs = worker.apply_async(timed, (source, number)).get(TIME_LIMIT_S)
        except multiprocessing.TimeoutError:
            judgement, costs = Judgement("WRONG", "hung or crashed"), (0, 0)
            worker.terminate()
            worker = context.Pool(1, maxtasksperchild=PROGRAMS_PER_WORKER)
        tally.add(family, judgement, *costs)
        if judgement.verdict in kept:
            out.mkdir(parents=True, exist_ok=True)
            comment = "".join(
                f"# {line}\n" for line in [judgement.kind or judgement.verdict, *judgement.detail.splitlines()]
            )
            (out / f"{family}_{name}.py").write_text(comment + source)
        if (number + 1) % REPORT_EVERY == 0 or number + 1 == count:
            print(tally, flush=True)
    worker.terminate()
    return tally.verdicts["all"]["WRONG"]


def replay(files):
    wrong = 0
    for file in files:
        judgement = judge(file.read_text(), always_compile=True, batched=True)
        print(f"{file}: {judgement.verdict} {judgement.kind}", judgement.detail, *judgement.notes, sep="\n")
        wrong += judgement.verdict == "WRONG"
    return wrong


def shrink_in_place(file):
    def fault(source):
        judgement = judge(source, batched="under vmap" in original)
        # The text of an error tells one crash or refusal from another.
        is_error = judgement.verdict == "refused" or "while tracing" in judgement.kind
        return (
            judgement.verdict,
            judgement.kind.partition(",")[0],
            is_error and re.findall("[a-z]+", judgement.detail)[:9],
        )

    original = file.read_text()
    wanted = fault(original)
    if wanted[0] in ("WRONG", "refused"):
        file.write_text(shrink(original, lambda source: fault(source) == wanted))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--family", action="append", choices=FAMILIES, help="may be repeated; by default all")
    parser.add_argument("--out", type=Path, default=Path("build/wrong-programs"))
    parser.add_argument("--keep-refused", action="store_true", help="write the refused programs too")
    parser.add_argument("--shrink", action="store_true", help="first cut each file down to what its fault needs")
    options = parser.parse_args()
    if options.files:
        for file in options.files if options.shrink else ():
            shrink_in_place(file)
        return bool(replay(options.files))
    kept = ("WRONG", "refused") if options.keep_refused else ("WRONG",)
    return bool(run(options.count, options.seed, options.family or list(FAMILIES), options.out, kept))


if __name__ == "__main__":
    sys.exit(main())
