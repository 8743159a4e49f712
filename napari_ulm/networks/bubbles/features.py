"""The front end of the default model: it removes what differs between scanners.

Frames are divided by their local noise level, shifted off their spatial carrier, smoothed to
match the bubbles and summed along paths. The result does not depend on the gain.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, from_numpy

from napari_ulm.data.grid import Array
from napari_ulm.networks.bubbles.levels import (
    LEVEL_FRAMES,
    coarse_gains,
    coarse_logs,
    group_size,
    levelled,
    limited,
    power,
)
from napari_ulm.networks.bubbles.paths import LEG, Fan, path_sums
from napari_ulm.networks.bubbles.profile import Profile, measure_profile, scaled
from napari_ulm.networks.bubbles.stages import Parts, Room, Stage
from napari_ulm.networks.bubbles.summits import summits
from napari_ulm.networks.bubbles.trailnet import CONSTANTS, draw_verdicts, opinion_channels
from napari_ulm.networks.bubbles.trails import (
    DRAWN,
    DRAWN_FRAMES,
    REACH,
    draw_trails,
    follow,
    seed_cells,
    trail_channels,
)
from napari_ulm.networks.bubbles.tubes import describe_tubes, read_tubes

CEILING = 12.0  # most power that one frame adds to a path, in noise levels
ALIGN = 4  # the network halves each side twice
SEARCHED = (8, 32)  # fewest and most frames in which paths are sought at once
MOST_FRAMES = 16  # in a group; a jump to a new frame computes a few groups too many
GROUP_TRAILS = 300  # judged at once, which keeps their arrays in the cache

# The paths through the matched field and through the wider one.
FANS = {
    2: (
        (Fan(1, 1.2, 0.55), Fan(1, 4.5, 0.7), Fan(2, 3.3, 0.42)),
        (Fan(1, 6.0, 1.1), Fan(2, 3.0, 0.7)),
    ),
    3: ((Fan(1, 1.2, 0.7), Fan(1, 3.2, 0.9)), (Fan(1, 3.6, 1.35),)),
}


Judge = Callable[[Tensor, Tensor], Tensor]
"""A `TrailNet` on the CPU."""


def channel_count(ndim: int) -> int:
    """The opinions, two fields a pixel, two a cell, the Doppler step, the constants, three a fan,
    and the trails."""
    fixed = 2 * 2**ndim + 2 + 2 + CONSTANTS + 3 * sum(map(len, FANS[ndim]))
    return opinion_channels(ndim) + int(fixed) + trail_channels(ndim)


def front_end(
    read: Callable[[int, int], Array],
    shape: tuple[int, ...],
    profile: Profile,
    judge: Judge | None,
    kept: int = 0,
) -> Stage:
    """Return the stage with the "features" of unbroken frames of `shape`; it keeps the last `kept`.

    They are float16 (t, channel, *cells). A cell is 2 pixels a side, and the frames are first
    padded to a multiple of `ALIGN`. The network's `channel_count` inputs come first, and then the
    `summits`. With no `judge` the opinions are left out, and its "tubes" and "places" are given.
    """
    length, few = shape[0], min(group_size(shape[1:]), MOST_FRAMES)
    many = max(min(8 * few, SEARCHED[1]), SEARCHED[0])
    source = Stage(lambda start, stop: {"frames": read(start, stop)}, length, many, 0)
    smooth = Stage(partial(_smooth, source, profile), length, few, 2 * LEVEL_FRAMES)
    local = Stage(partial(_local, smooth, profile), length, few, many + DRAWN + 2 * REACH)
    paths = Stage(partial(_search, local, profile, judge, Room()), length, many, 2 * DRAWN)
    return Stage(partial(_join, local, paths, profile, judge), length, few, kept)


def scene_features(frames: Array) -> list[Tensor]:
    """Return the features, tubes and places of a short recording, for training."""
    stage = front_end(
        lambda a, b: frames[a:b], frames.shape, measure_profile(frames), None, len(frames)
    )
    return [
        from_numpy(stage.read(name, 0, len(frames))) for name in ("features", "tubes", "places")
    ]


def _smooth(source: Stage, profile: Profile, start: int, stop: int) -> Parts:
    frames, blank = profile.background.evened(source.read("frames", start, stop))
    raw = scaled(frames, profile.scale)
    matched, wide = profile.fields(raw)
    logs = torch.stack([coarse_logs(field) for field in (raw, matched, wide)], dim=1)
    parts = {"raw": raw, "matched": matched, "wide": wide, "logs": logs}
    if blank is not None:
        parts["filled"] = _cells(_padded(from_numpy(~blank)))
    return {name: part.numpy() for name, part in parts.items()}


def _local(smooth: Stage, profile: Profile, start: int, stop: int) -> Parts:
    """Return what the paths sum, two fields at each pixel, two at each cell, and the summits."""
    logs, own = smooth.around("logs", start, stop, LEVEL_FRAMES)
    gains = [coarse_gains(field)[own] for field in from_numpy(logs).unbind(1)]
    raw, matched, wide = (
        from_numpy(smooth.read(name, start, stop)) for name in ("raw", "matched", "wide")
    )
    # The geometric mean of a complex Gaussian's power is 0.56 of its mean.
    unit = 1.0 if profile.background.envelope else 0.75
    fields = [levelled(x, unit * g) for x, g in zip((matched, wide), gains[1:], strict=True)]
    heights, contrast = (power(_cells(_padded(x))) for x in (wide, fields[1]))
    centres = summits(heights, contrast.sqrt_(), profile.spot)
    for field, spread in zip(fields, profile.spreads, strict=False):
        # An envelope is shaped so that its square grows with the excess, as a power does.
        field.sub_(1).div_(1.5 * spread).add_(0.9).clamp_(min=0)
    matched, wide = map(_padded, fields)
    plain = _compressed(levelled(raw, gains[0]))
    if not raw.is_complex():
        plain *= raw.sign()
    pixels = [_unshuffled(x.half()) for x in (_padded(plain), _compressed(matched))]
    matched = limited(matched, CEILING)
    parts = {
        "matched": matched,
        "wide": limited(wide, CEILING),
        "pixels": torch.cat(pixels, dim=1),
        "cells": _cells(matched).contiguous(),
        "spread": _compressed(_cells(wide)),
        "summits": centres.half(),
    }
    filled = {"filled": smooth.read("filled", start, stop)} if profile.background.mirror else {}
    return {name: part.numpy() for name, part in parts.items()} | filled


def _search(
    local: Stage, profile: Profile, judge: Judge | None, room: Room, start: int, stop: int
) -> Parts:
    """Return the sums along straight paths, and the trails that start from the best of them."""
    matched, own = local.around("matched", start, stop, REACH)
    spread, _ = local.around("spread", start, stop, REACH)
    fans, wide_fans = FANS[matched.ndim - 1]
    wide, wide_own = local.around("wide", start, stop, max(fan.reach for fan in wide_fans))
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        sums, velocities = path_sums(matched, fans, own, pool.map, partial(room, "matched"))
        wide_sums, _ = path_sums(wide, wide_fans, wide_own, pool.map, partial(room, "wide"))
        phased = sums[:, [2 * n + 1 for n, fan in enumerate(fans) if fan.legs == 1]]

        def trails(row: int) -> tuple[Array, Array, Array]:
            cells = seed_cells(phased[row].max(0))
            velocity = velocities(row, phased[row][:, *cells].argmax(0), cells)
            found, places = follow(matched, own.start + row, np.column_stack(cells), velocity)
            return found, places, read_tubes(matched, spread, own.start + row, places)

        rows = pool.map(trails, range(stop - start))
        found, places, readings = map(np.stack, zip(*rows, strict=True))
    parts = {"sums": np.concatenate([sums, wide_sums], axis=1), "trails": found}
    drawn, few = places[:, :, DRAWN_FRAMES], max(GROUP_TRAILS // places.shape[1], 1)
    constants, groups = torch.tensor(_constants(profile, matched)), []
    for these in (slice(row, row + few) for row in range(0, stop - start, few)):
        tubes = describe_tubes(from_numpy(readings[these]), from_numpy(places[these]))
        tubes = torch.cat([tubes, constants.expand(*tubes.shape[:-1], -1)], -1).half()
        with torch.no_grad():
            groups.append(judge(tubes, from_numpy(drawn[these])) if judge else tubes)
    joined = np.concatenate(groups)
    return parts | ({"verdicts": joined} if judge else {"tubes": joined, "places": drawn})


def _constants(profile: Profile, field: Array) -> list[float]:
    spot = profile.spot
    return [
        float(profile.background.envelope),
        float(field.dtype.kind == "c"),
        spot.share,
        spot.log_sigma,
    ]


def _join(
    local: Stage, paths: Stage, profile: Profile, judge: Judge | None, start: int, stop: int
) -> Parts:
    trails = paths.around("trails", start, stop, DRAWN)
    roots = from_numpy(paths.read("sums", start, stop)).sqrt()
    spreads, own = local.around("spread", start, stop, LEG)
    spread = from_numpy(spreads[own])
    # A clutter filter leaves a ghost wherever a bright bubble has just been, or is about to be.
    recent = [spreads[max(t - LEG, 0) : t + LEG + 1].max(0) for t in range(own.start, own.stop)]
    cells = from_numpy(local.read("cells", max(start - 1, 0), stop))
    step = torch.zeros_like(spread, dtype=torch.complex64)
    step[int(start == 0) :] = cells[1:] * cells[:-1].conj() / 4
    channels = [
        from_numpy(local.read("pixels", start, stop)),
        torch.stack([spread, from_numpy(np.stack(recent)) - spread], dim=1),
        (roots - 1.5) * 2,
        torch.view_as_real(step).movedim(-1, 1),
        *(torch.full_like(roots[:, :1], value) for value in _constants(profile, cells.numpy())),
        _standing_out(roots[:, 1::2]),
        from_numpy(draw_trails(*trails, spread.shape[1:])),
        from_numpy(local.read("summits", start, stop)),
    ]
    parts = {}
    if judge is None:
        parts = {name: paths.read(name, start, stop).copy() for name in ("tubes", "places")}
    else:
        verdicts, seeded = paths.around("verdicts", start, stop, DRAWN)
        channels.insert(0, draw_verdicts(from_numpy(verdicts), seeded, spread.shape[1:]))
    joined = torch.cat([channel.half() for channel in channels], dim=1).numpy()
    if profile.background.mirror:  # a bubble's mirror image is no bubble
        joined *= local.read("filled", start, stop)[:, None]
    return parts | {"features": joined}


def _standing_out(sums: Tensor) -> Tensor:
    """Return how far `sums` (t, fan, *cells) pass the rest of their frame, in its deviations.

    Faint bubbles raise a sum only a little, and a small network is slow to learn by how much.
    """
    flat = sums.flatten(2)
    ordered = np.sort(flat[..., :: flat.shape[2] // 2048 | 1].numpy())
    middle, upper = (torch.from_numpy(ordered[..., [ordered.shape[2] * n // 4]]) for n in (2, 3))
    deviation = ((upper - middle) / 0.67).clamp(min=0.1)
    return ((flat - middle) / deviation - 1.5).clamp_(0, 6).view_as(sums)


def _compressed(values: Tensor) -> Tensor:
    """Linear in the amplitude near the noise, and logarithmic far above it."""
    return power(values).sqrt_().div_(3).add_(1).log_().mul_(2)


def _padded(frames: Tensor) -> Tensor:
    padding = [n for side in reversed(frames.shape[1:]) for n in (0, -side % ALIGN)]
    return F.pad(frames, padding) if any(padding) else frames


def _cells(frames: Tensor) -> Tensor:
    """Return each cell's first pixel."""
    return frames[:, *[slice(None, None, 2)] * (frames.ndim - 1)]


def _unshuffled(frames: Tensor) -> Tensor:
    """Turn each cell's pixels into channels."""
    ndim = frames.ndim - 1
    split = frames.reshape(len(frames), *(n for side in frames.shape[1:] for n in (side // 2, 2)))
    order = (0, *range(2, 2 * ndim + 1, 2), *range(1, 2 * ndim, 2))
    return split.permute(order).flatten(1, ndim)
