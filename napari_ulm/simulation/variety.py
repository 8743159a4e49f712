"""Random settings for `simulate_tree`, across the range of organs, scanners and pipelines."""

import math
from typing import Any

import numpy as np

from napari_ulm.simulation.tree import ROOT_RADIUS, Tree, simulate_tree

BED_SHARE = 0.45
POINTS_PER_PIXEL = 1.5  # at most, except in a few beds, which bounds the cost of a scene


def varied_tree(rng: np.random.Generator, size: int) -> tuple[Tree, int]:
    """Return an acquisition on `size` x `size` pixels, and how many of its frames count as seen."""

    def between(low: float, high: float, chance: float = 1.0) -> float:
        return low * math.pow(high / low, rng.random()) if rng.random() < chance else 0.0

    pixel = between(0.002, 0.08) if rng.random() < 0.6 else between(0.008, 0.03)
    speed = between(3, 80)
    bed = rng.random() < BED_SHARE
    stride = between(14, 120, 0.6 if bed else 0.1) or 14  # most pixels between frames
    frame_rate = float(np.clip(between(50, 2000), speed / pixel / stride, speed / pixel / 0.3))
    area = (size / 192) ** 2
    radius = float(np.clip(between(0.012, 0.25) / pixel, 1, between(9, 18)))  # of a root, in pixels
    bubbles = math.ceil(between(2, 100 + 100 * bed) * area)
    # How long to look: until a bubble on the root's axis has moved this many pixels.
    seen = between(120, 10_000) * (between(1, 30) if bed else 1) * pixel / speed * frame_rate
    budget = POINTS_PER_PIXEL * (between(2, 4, 0.2 * bed) or 1) * size**2 / bubbles
    seen = math.ceil(min(seen, budget / 2))
    settings: dict[str, Any] = {
        "trees": math.ceil(between(1.5, 4 + 30 / radius) * area),
        "tortuosity": between(0.02, 0.3, 0.9),
        "capillaries": round(between(6, min(400, 1500 / radius**1.3), 0.75) * area),
        "pulsatility": rng.uniform(0, 0.8) * (rng.random() < 0.6),
        "heart_rate": between(1, 10),
    }
    if bed:
        branches = between(30, 1000)
        radius = between(0.4, 3.5) * branches ** (1 / 3.75)
        settings |= {
            "trees": int(rng.integers(1, 3)),
            "branches": round(branches * area),
            "capillaries": 0,
        }
    if rng.random() < (0.55 if bed else 0.88):
        error = float(np.clip(between(0.007, 0.06) / pixel, 0.15, between(1.5, 4)))
        lasting = rng.uniform(0.3, 1) if rng.random() < 0.8 else 0.0
        settings |= {
            "localisation_error": pixel * error * math.sqrt(1 - lasting**2) * between(0.3, 1),
            "wander": pixel * error * lasting,
            "wander_frames": between(2, 20),
            "spikes": between(0.003, 0.08, 0.6),
            "missed": between(0.05, 0.75, 0.8),
            "false_points": between(0.01, 0.5, 0.7),
            "broken_links": between(0.003, 0.25, 0.75),
            "wrong_links": pixel * between(5, 120, 0.6),
            "shortest_track": round(between(2, 20) if rng.random() < 0.5 else 2),
            "smoothing": round(between(1, 10, 0.2)),
        }
    tree = simulate_tree(
        int(rng.integers(2**32, 2**62)),
        bubbles,
        int(min(5 * seen, max(budget, 2 * seen))),
        anatomy="bed" if bed else "random",
        frame_rate=frame_rate,
        pixel_size=pixel,
        field=size * pixel,
        radius_scale=radius * pixel / ROOT_RADIUS,
        inlet_speed=speed,
        **settings,
    )
    return tree, seen
