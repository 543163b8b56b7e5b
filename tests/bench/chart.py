#!/usr/bin/env python3
"""Draws pixmill's speed beside its peers', from the file that run.py's --json writes."""

import argparse
import json
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

# The row, its work in words, and its peer.
BARS = [
    ("B1", "640-pixel JPEGs to CUDA tensors", "DALI"),
    ("B2.1080p", "The same at 1080p", "DALI"),
    ("B2.12mp", "The same at 12 megapixels", "DALI"),
    ("B5", "With training's augmentation", "DALI"),
    ("B4.inference", "Feeding ResNet-50 inference", "DALI"),
    ("B4.training", "Feeding its training", "DALI"),
    ("B7.full", "Qwen2-VL's preprocessing", "transformers"),
    ("T2", "1080p frames to JPEG", "nvJPEG"),
    ("V", "Image operators, mean of 25", "CV-CUDA"),
    ("C1", "3x3 convolutions, FLOAT32", "cuDNN"),
    ("C2", "The same beside TF32", "cuDNN"),
    ("C3", "The same in FLOAT16", "cuDNN"),
    ("W1", "ResNet-18, FLOAT16", "PyTorch"),
    ("W2", "A fourfold upscaler, FLOAT16", "PyTorch"),
]
OWN_COLOUR, PEER_COLOUR, THICKNESS = "#1f6fd0", "#b4b9c0", 0.38


def draw(run: dict[str, Any]) -> Figure:
    measured = {row["row"]: row["ratio"] for row in run["rows"] if row["ratio"]}
    if missing := [name for name, _, _ in BARS if name not in measured]:
        raise SystemExit(f"the run has no ratio for {', '.join(missing)}")
    names, works, peers = zip(*BARS, strict=True)
    ratios, places = [measured[name] for name in names], range(len(BARS))

    figure = Figure(figsize=(8, 6), layout="constrained")
    axes = figure.subplots()
    own = axes.barh([y - THICKNESS / 2 for y in places], ratios, THICKNESS, color=OWN_COLOUR)
    other = axes.barh([y + THICKNESS / 2 for y in places], 1, THICKNESS, color=PEER_COLOUR)
    axes.bar_label(own, [f"pixmill {ratio:.2f}x" for ratio in ratios], padding=4, size=8.5)
    axes.bar_label(other, peers, padding=4, size=8.5, color="#555")
    axes.set_yticks(places, works)
    axes.set(xlim=(0, max(ratios) * 1.2), ylim=(len(BARS) - 0.5, -0.6))
    axes.set_xlabel(f"Speed, with the peer's as 1, on an {run['setup']['Device'].split(' (')[0]}")
    axes.tick_params(axis="y", length=0)
    axes.spines[["top", "right"]].set_visible(False)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="the measurements")
    parser.add_argument("chart", type=Path, help="an SVG file")
    arguments = parser.parse_args()
    # The same measurements then give the same file.
    matplotlib.rcParams["svg.hashsalt"] = "pixmill"
    draw(json.loads(arguments.run.read_text())).savefig(arguments.chart, metadata={"Date": None})


if __name__ == "__main__":
    main()
