"""Every speed target, measured: python benchmarks/table.py [--chart FILE.svg] [SUITE ...]

Prints a Markdown table. Each suite runs in a process of its own, and each ratio compares two things in that process.
"""

import argparse
import json
import math
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple
from xml.sax.saxutils import escape


class Row(NamedTuple):
    what: str
    against: str
    target: float
    ratios: dict[str, float]  # Ours over theirs, by program. The target is for the worst.
    aside: str = ""

    @property
    def worst(self):
        return max(self.ratios.values())


def graph_rows(framework, ratios, building, target):
    return [
        Row(f"{framework}: run time", "by hand", 1.1, ratios["run time"]),
        Row(f"{framework}: gradient's run time", "by hand", 1.1, ratios["gradient run time"]),
        Row(f"{framework}: {building}", "by hand", target, ratios[building]),
    ]


def jax_suite():
    import jax_graphs

    return [
        *graph_rows("JAX", jax_graphs.measure(), "tracing and compiling", 1.5),
        Row("Tracing a model with no traced control flow", "unconverted", 1.2, jax_graphs.measure_model()),
        Row("Staging a loop that reaches ten times the state", "the usual size", 12, jax_graphs.measure_state()),
    ]


def experts_suite():
    import against_experts

    times = {name.replace("_", " "): against_experts.measured(name) for name in against_experts.ROWS}
    run, build = ({name: pairs[at][0] / pairs[at][1] for name, pairs in times.items()} for at in (0, 1))
    check = {"passing check": run.pop("passing check")}
    return [
        Row("JAX, plain loops: run time", "an expert's", 1.2, run),
        Row("JAX, plain loops: tracing and compiling", "an expert's", 2, build),
        Row("JAX: a check that passes", "Equinox's `error_if`", 1.2, check),
    ]


def dynamic_suite():
    import dynamic_programs

    ratios = dynamic_programs.measure()
    return [
        Row("JAX, ordinary Python: run time", "by hand", 1.5, ratios["run time"]),
        Row("JAX, ordinary Python: tracing and compiling", "by hand", 3, ratios["tracing and compiling"]),
    ]


def numpy_suite():
    import numpy_programs

    cart_pole = numpy_programs.measure_cart_pole()
    aside = "; ".join(f"against {name} {ratio:.2f}" for name, ratio in cart_pole.items() if name != "gymnax")
    return [
        Row("Gymnasium's CartPole, unedited", "gymnax", 1.5, {"10,000 episodes": cart_pole["gymnax"]}, aside),
        Row("A call of `jit` on small arrays", "`jax.jit`", 3, numpy_programs.measure_call()),
    ]


def flax_suite():
    import flax_training

    ratios = flax_training.measure()
    return [
        Row("Training with Flax NNX: run time", "Flax's own loops", 1.1, ratios["run time"]),
        Row("Training with Flax NNX: tracing and compiling", "Flax's own loops", 1.5, ratios["tracing and compiling"]),
    ]


def torch_suite():
    import torch_graphs

    programs = torch_graphs.measure()
    kinds = {"run time": "run", "gradient run time": "gradient", "export time": "export", "both": "run, differentiable"}
    ratios = {row: {name: of[kind] for name, of in programs.items() if kind in of} for row, kind in kinds.items()}
    differentiable = Row("PyTorch: run time, exported with gradients on", "by hand", 1.1, ratios["both"])
    return [*graph_rows("PyTorch", ratios, "export time", 2), differentiable]


def generation_suite():
    import generation

    return [Row("PyTorch: `generate`, exported unedited", "eager", 0.2, generation.measure())]


def tensorflow_suite():
    import tensorflow_graphs

    return graph_rows("TensorFlow", tensorflow_graphs.measure(), "tracing", 2)


def python_suite():
    import plain_python

    plain = plain_python.measure_plain_values()
    mean, peer = plain.pop("geometric mean")
    ours = [ratio for ratio, _ in plain.values()]
    spread = f"{len(ours)} programs from {min(ours):.2f} to {max(ours):.2f}; malt's mean is {peer:.0f}"
    conversion = {name: 1 / factor for name, factor in plain_python.measure_conversion().items()}
    return [
        Row("Converted code on plain values", "unconverted", 3, {"geometric mean": mean}, spread),
        Row("Converting a function of the standard library", "malt", 0.2, conversion),
        Row("`Registry.register`", "an empty call", 3, plain_python.measure_register()),
        Row("`import autograph_lite`", "`import malt`", 1, plain_python.measure_import()),
        Row("Converting a function ten times the size", "the usual size", 12, plain_python.measure_size()),
        Row("Tracing it with JAX", "the usual size", 12, plain_python.measure_staged_size()),
    ]


SUITES = {
    "jax": jax_suite,
    "experts": experts_suite,
    "dynamic": dynamic_suite,
    "numpy": numpy_suite,
    "flax": flax_suite,
    "torch": torch_suite,
    "generation": generation_suite,
    "tensorflow": tensorflow_suite,
    "python": python_suite,
}


def in_own_process(suite):
    script = f"import json, table; print(); print(json.dumps(table.SUITES[{suite!r}]()))"
    output = subprocess.run(
        [sys.executable, "-c", script], cwd=Path(__file__).parent, stdout=subprocess.PIPE, check=True
    )
    return [Row(*fields) for fields in json.loads(output.stdout.splitlines()[-1])]


def markdown(row):
    details = "; ".join(filter(None, [*(f"{name} {ratio:.2f}" for name, ratio in row.ratios.items()), row.aside]))
    verdict = "met" if row.worst <= row.target else "**missed**"
    return f"| {row.what} | {row.against} | {row.target:g} | {row.worst:.2f} | {verdict} | {details} |"


def chart(rows):
    """A dot for each ratio as a share of its target, on a logarithmic scale."""
    left, width, step = 330, 420, 24
    height = step * (len(rows) + 2)

    def x(share):
        return left + width * (math.log2(min(max(share, 1 / 8), 4)) + 3) / 5

    parts = ['<rect width="100%" height="100%" fill="white"/>']
    for share, label in (0.125, "≤ 1/8"), (0.25, "1/4"), (0.5, "1/2"), (1, "target"), (2, "2×"), (4, "≥ 4×"):
        colour = "#333" if share == 1 else "#ddd"
        parts.append(f'<path d="M{x(share):.0f} 8V{height - step}" stroke="{colour}"/>')
        parts.append(f'<text x="{x(share):.0f}" y="{height - 8}" text-anchor="middle">{label}</text>')
    for line, row in enumerate(rows, 1):
        parts.append(f'<text x="8" y="{line * step + 4}">{escape(row.what.replace("`", ""))}</text>')
        for ratio in row.ratios.values():
            colour = "#1f6fb2" if ratio <= row.target else "#c2410c"
            parts.append(f'<circle cx="{x(ratio / row.target):.0f}" cy="{line * step}" r="4" fill="{colour}"/>')
    size = f'width="{left + width + 30}" height="{height}" font-family="sans-serif" font-size="13"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', *parts, "</svg>\n"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)}; all by default")
    parser.add_argument("--chart", type=Path, help="also draw the ratios in this SVG file")
    options = parser.parse_args()
    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"no such suite: {', '.join(sorted(unknown))}")
    print("| What | Against | At most | Worst | Target | Each ratio |\n|---|---|---|---|---|---|", flush=True)
    rows = []
    for suite in options.suites or SUITES:
        measured = in_own_process(suite)
        print(*map(markdown, measured), sep="\n", flush=True)
        rows += measured
    if options.chart:
        options.chart.write_text(chart(rows), encoding="utf-8")


if __name__ == "__main__":
    main()
