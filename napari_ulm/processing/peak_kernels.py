"""Compiled smoothing, peak finding and sub-pixel fits. A frame is (z, y, x); in 2D, y has size 1.

They share one file because numba's cache does not notice a change in a kernel of another file.
"""

from typing import Any

import numpy as np

from napari_ulm.data.grid import Array
from napari_ulm.processing.compiled import inner, kernel

# Constants are passed as np.int64: numba would compile a second version for a literal.
Whole = int | np.int64

# Columns of the result, after frame, z, y and x. An area of 0 marks a row to be dropped.
SCORE, HEIGHT, AREA, COLUMNS = 4, 5, 6, 7
# An unapodised aperture's side lobes fall as 0.27 / distance in widths; aberration raises them.
SIDE_LOBE = 0.6
# They lie beside a bubble, not above or below it, so distance in depth counts this much more.
DEPTH_WEIGHT = 2.5


@kernel
def smooth(frame: Array, taps: Array, reach: Array, out: Array) -> None:
    """Convolve each axis with `taps[axis, :reach[axis] + 1]` (centre first), mirrored at edges."""
    nz, ny, nx = frame.shape
    n = ny * nx
    planes, results = frame.reshape(nz, n), out.reshape(nz, n)
    # One plane at a time, so that it stays in the cache; a margin lets every tap be one flat loop.
    margin = max(reach[1] * nx, reach[2])
    padded = np.zeros((2, n + 2 * margin), np.float32)
    last = 1 if reach[1] else 0
    plane, rows = padded[0, margin : margin + n], padded[last, margin : margin + n]
    for z in range(nz):
        for k in range(1, max(reach[0], 1) + 1):
            above, below = planes[_mirror(z - k, nz)], planes[_mirror(z + k, nz)]
            centre, weight, middle = taps[0, 0], taps[0, k], planes[z]
            if k == 1:
                for i in range(n):
                    plane[i] = centre * middle[i] + weight * (above[i] + below[i])
            else:
                for i in range(n):
                    plane[i] += weight * (above[i] + below[i])
        if reach[1]:
            for k in range(1, reach[1] + 1):
                for x in range(nx):
                    padded[0, margin - k * nx + x] = plane[k * nx + x]
                    padded[0, margin + n + (k - 1) * nx + x] = plane[n - (k + 1) * nx + x]
            _convolve(padded[0], margin, nx, taps[1], reach[1], rows)
        result = results[z]
        _convolve(padded[last], margin, np.int64(1), taps[2], reach[2], result)
        # The flat loop ran from each row into the next: put the ends of the rows right.
        for x in range(reach[2]):
            for k in range(x + 1, reach[2] + 1):
                weight = taps[2, k]
                for row in range(0, n, nx):
                    left, right = margin + row, margin + row + nx - 1
                    line = padded[last]
                    result[row + x] += weight * (line[left + k - x] - line[left + x - k])
                    result[row + nx - 1 - x] += weight * (line[right + x - k] - line[right + k - x])


@inner
def _mirror(index: int, size: int) -> int:
    return max(size - 1 - abs(size - 1 - abs(index)), 0)


@inner
def _convolve(line: Array, start: int, stride: Whole, taps: Array, reach: int, out: Array) -> None:
    for k in range(1, max(reach, 1) + 1):
        shift = min(k, reach) * stride
        middle, before, after = line[start:], line[start - shift :], line[start + shift :]
        centre, weight = taps[0], taps[k]
        if k == 1:
            for i in range(len(out)):
                out[i] = centre * middle[i] + weight * (before[i] + after[i])
        else:
            for i in range(len(out)):
                out[i] += weight * (before[i] + after[i])


@inner
def _find_peaks(
    frame: Array, image: Array, gate: Array, noise: Array, size: Array, scratch: Array, found: Array
) -> int:
    """Fill rows of `found` with the peaks of `image`, the smoothed `frame`; count them, or -1."""
    nz, ny, nx = image.shape
    n = ny * nx
    planes, gates = image.reshape(nz, n), gate.reshape(nz, n)
    words = np.zeros(n // 8 + 1, np.uint64)
    flags = words.view(np.uint8)
    count, flooded = 0, np.int64(0)
    for z in range(size[1, 0], nz - size[1, 0]):
        # A branch-free pass leaves few pixels to look at closely.
        above, below = planes[max(z - 1, 0)], planes[min(z + 1, nz - 1)]
        middle, held, threshold = planes[z], gates[z], noise[1, z]
        for i in range(n):
            flags[i] = (held[i] > threshold) & (middle[i] >= above[i]) & (middle[i] >= below[i])
        centres, right, marks = middle[1:], middle[2:], flags[1:]
        for i in range(n - 2 if nx > 2 else 0):
            marks[i] &= np.uint8((centres[i] >= middle[i]) & (centres[i] >= right[i]))
        for word in range(len(words)):
            for i in range(8 * word, 8 * word + 8 if words[word] else 0):
                if not flags[i]:
                    continue
                y, x = divmod(i, nx)
                if min(y, ny - 1 - y) < size[1, 1] or min(x, nx - 1 - x) < size[1, 2]:
                    continue
                ties = _ties(image, z, y, x, size)
                if not ties or (ties > 1 and scratch[0, z * n + i]):
                    continue
                if count == len(found):
                    return -1
                found[count, 1], found[count, 2], found[count, 3] = z, y, x
                area = 1
                if ties > 1:
                    area, flooded = _flood(image, z * n + i, scratch, flooded, found[count])
                found[count, SCORE], found[count, HEIGHT] = frame[z, y, x], middle[i] - noise[0, z]
                found[count, AREA] = area
                count += area > 0
    for i in range(flooded):
        scratch[0, scratch[1, i]] = 0
    return count


@inner
def _ties(image: Array, z: int, y: int, x: int, size: Array) -> int:
    """Count the window's pixels that equal its centre, or return 0 if one is brighter."""
    nz, ny, nx = image.shape
    value, ties = image[z, y, x], 0
    for a in range(max(z - size[0, 0], 0), min(z + size[0, 0] + 1, nz)):
        for b in range(max(y - size[0, 1], 0), min(y + size[0, 1] + 1, ny)):
            for c in range(max(x - size[0, 2], 0), min(x + size[0, 2] + 1, nx)):
                if image[a, b, c] > value:
                    return 0
                ties += image[a, b, c] == value
    return ties


@inner
def _flood(image: Array, start: int, scratch: Array, first: Whole, peak: Array) -> tuple[Any, Any]:
    """Put the centre of a plateau in `peak`; return its area (0: no peak) and the pixels marked."""
    nz, ny, nx = image.shape
    flat, seen, queue = image.reshape(image.size), scratch[0], scratch[1]
    queue[first], seen[start] = start, 1
    head, tail, highest = first, first + 1, True
    sum_z = sum_y = sum_x = 0
    while head < tail:
        z, y, x = queue[head] // (ny * nx), queue[head] // nx % ny, queue[head] % nx
        sum_z, sum_y, sum_x, head = sum_z + z, sum_y + y, sum_x + x, head + 1
        for a in range(max(z - 1, 0), min(z + 2, nz)):
            for b in range(max(y - 1, 0), min(y + 2, ny)):
                for c in range(max(x - 1, 0), min(x + 2, nx)):
                    i = (a * ny + b) * nx + c
                    highest &= flat[i] <= flat[start]
                    if flat[i] == flat[start] and not seen[i]:
                        queue[tail], seen[i] = i, 1
                        tail += 1
    area = tail - first
    peak[1], peak[2], peak[3] = sum_z / area, sum_y / area, sum_x / area
    return area if highest and 2 * area < image.size else 0, tail


@inner
def _radial_symmetry(
    image: Array, z: int, y: int, x: int, size: Array, width: Array, found: Array, row: int
) -> None:
    """Find the point nearest to all lines along the gradient, on axes that make a bubble round."""
    nz, ny, nx = image.shape
    wz, wy, wx = width[0], width[1], width[2]
    zz = yy = xx = zy = zx = yx = rz = ry = rx = 0.0
    up, side = min(size[0, 0], 1), min(size[0, 1], 1)
    along = min(size[0, 2], 1)
    for a in range(max(z - size[0, 0], 0), min(z + size[0, 0], nz - 1) + 1 - up):
        for b in range(max(y - size[0, 1], 0), min(y + size[0, 1], ny - 1) + 1 - side):
            for c in range(max(x - size[0, 2], 0), min(x + size[0, 2], nx - 1) + 1 - along):
                # The gradient and position of the point between eight pixels.
                gz = gy = gx = 0.0
                for corner in range(8):
                    i, j, k = corner >> 2, corner >> 1 & 1, corner & 1
                    value = image[a + i * up, b + j * side, c + k * along]
                    gz, gy = gz + (2 * i - 1) * value, gy + (2 * j - 1) * value
                    gx += (2 * k - 1) * value
                gz, gy, gx = gz * wz, gy * wy, gx * wx
                pz, py = (a - z + up / 2) / wz, (b - y + side / 2) / wy
                px = (c - x + along / 2) / wx
                # Far lines count less: the same error in their angle misses by more.
                weight = 1 / (pz * pz + py * py + px * px + 0.01)
                dot, norm = gz * pz + gy * py + gx * px, gz * gz + gy * gy + gx * gx
                zz, zy = zz + weight * (norm - gz * gz), zy - weight * gz * gy
                yy, zx = yy + weight * (norm - gy * gy), zx - weight * gz * gx
                xx, yx = xx + weight * (norm - gx * gx), yx - weight * gy * gx
                rz += weight * (norm * pz - dot * gz)
                ry += weight * (norm * py - dot * gy)
                rx += weight * (norm * px - dot * gx)
    czz, czy, czx = yy * xx - yx * yx, zx * yx - zy * xx, zy * yx - zx * yy
    cyy, cyx, cxx = zz * xx - zx * zx, zy * zx - zz * yx, zz * yy - zy * zy
    scale = 1 / (zz * czz + zy * czy + zx * czx)
    dz = (czz * rz + czy * ry + czx * rx) * scale * wz
    dy = (czy * rz + cyy * ry + cyx * rx) * scale * wy
    dx = (czx * rz + cyx * ry + cxx * rx) * scale * wx
    # A fit that leaves the window, or is NaN, keeps the peak's pixel.
    if abs(dz) <= size[0, 0] and abs(dy) <= size[0, 1] and abs(dx) <= size[0, 2]:
        found[row, 1], found[row, 2], found[row, 3] = z + dz, y + dy, x + dx


@inner
def _from_profiles(
    image: Array,
    z: int,
    y: int,
    x: int,
    size: Array,
    baseline: float,
    gaussian: bool,
    profiles: Array,
    peak: Array,
) -> None:
    """Sum the window onto each axis, then take each profile's centroid or fit it a Gaussian."""
    nz, ny, nx = image.shape
    # A centroid is pulled to the middle of a window that cuts the bubble off.
    more = 0 if gaussian else 1
    rz, ry = min(size[0, 0] + more, z, nz - 1 - z), min(size[0, 1] + more, y, ny - 1 - y)
    rx = min(size[0, 2] + more, x, nx - 1 - x)
    profiles.fill(0.0)
    for a in range(2 * rz + 1):
        for b in range(2 * ry + 1):
            for c in range(2 * rx + 1):
                value = image[z - rz + a, y - ry + b, x - rx + c] - baseline
                profiles[0, a] += value
                profiles[1, b] += value
                profiles[2, c] += value
    for axis in range(3):
        centre, radius = (z, y, x)[axis], (rz, ry, rx)[axis]
        s0 = s1 = s2 = s3 = s4 = t0 = t1 = t2 = 0.0
        for u in range(-radius, radius + 1):
            # A Gaussian is a parabola in log, where noise grows as the signal falls.
            v = max(profiles[axis, radius + u] / profiles[axis, radius], 1e-6)
            w, log = v * v if gaussian else v, np.log(v)
            s0, s1, s2, s3, s4 = (
                s0 + w,
                s1 + w * u,
                s2 + w * u * u,
                s3 + w * u * u * u,
                s4 + w * u * u * u * u,
            )
            t0, t1, t2 = t0 + w * log, t1 + w * log * u, t2 + w * log * u * u
        shift = s1 / s0
        if gaussian:
            a11, a12, a22 = s2 - s1 * s1 / s0, s3 - s1 * s2 / s0, s4 - s2 * s2 / s0
            b1, b2 = t1 - t0 * s1 / s0, t2 - t0 * s2 / s0
            shift = (b1 * a22 - b2 * a12) / (b1 * a12 - b2 * a11) / 2
        if abs(shift) <= radius:
            peak[1 + axis] = centre + shift


@inner
def _drop_side_lobes(found: Array, count: int, width: Array, noise: Array, lift: float) -> int:
    """Remove peaks no higher than a brighter one's side lobes. Rows are in order of depth.

    Noise may have raised a lobe by `lift` times the threshold's height above the baseline.
    """
    highest = 0.0
    for i in range(count):
        highest = max(highest, found[i, HEIGHT])
    for i in range(count):
        z = int(found[i, 1])
        height = found[i, HEIGHT] - lift * (noise[1, z] - noise[0, z])
        reach = min(SIDE_LOBE * highest / height, 8.0) if height > 0 else 0.0
        for direction in (-1, 1):
            j = i + direction
            while reach > 1 and 0 <= j < count and found[i, AREA]:
                dz = (found[j, 1] - found[i, 1]) * DEPTH_WEIGHT / width[0]
                if abs(dz) > reach:
                    break
                dy = (found[j, 2] - found[i, 2]) / width[1]
                dx = (found[j, 3] - found[i, 3]) / width[2]
                ratio = min(SIDE_LOBE * found[j, HEIGHT] / height, reach)
                if ratio > 1 and dz * dz + dy * dy + dx * dx < ratio * ratio:
                    found[i, AREA] = 0
                j += direction
    return _compact(found, count)


@kernel
def keep_brightest(found: Array, count: int, limit: int) -> int:
    """Keep the `limit` rows with the highest scores, in their order."""
    if count <= limit:
        return count
    best = np.zeros(limit + 1, np.int64)
    for i in range(count):
        k = min(i, limit)
        while k and found[best[k - 1], SCORE] < found[i, SCORE]:
            best[k] = best[k - 1]
            k -= 1
        best[k] = i
        if i >= limit:
            found[best[limit], AREA] = 0
    return _compact(found, count)


@inner
def _compact(found: Array, count: int) -> int:
    kept = 0
    for i in range(count):
        if found[i, AREA]:
            for column in range(COLUMNS):
                found[kept, column] = found[i, column]
            kept += 1
    return kept


@kernel
def locate(
    frames: Array,
    taps: Array,
    noise: Array,
    size: Array,
    width: Array,
    gaussian: bool | None,
    raw_gate: bool,
    side_lobes: bool,
    limit: int,
    found: Array,
) -> int:
    """Fill `found` with up to `limit` peaks of each frame and count them; -1 if it is too short.

    `noise` is (baseline, threshold) by depth. `size` is (window radius, ignored border, reach of
    the smoothing) by axis, and `width` a bubble's by axis. `gaussian` chooses between a Gaussian
    fit and a centroid; None is radial symmetry, and then the other two are not even compiled.
    """
    image = np.empty(frames.shape[1:], np.float32)
    scratch = np.zeros((2, image.size), np.int32)
    profiles = np.zeros((3, 2 * max(size[0, 0], size[0, 1], size[0, 2]) + 3))
    total = 0
    for t in range(len(frames)):
        smooth(frames[t], taps, size[2], image)
        gate, rest = frames[t] if raw_gate else image, found[total:]
        count = _find_peaks(frames[t], image, gate, noise, size, scratch, rest)
        if count < 0:
            return -1
        if side_lobes:
            count = keep_brightest(rest, count, 2 * limit)
            count = _drop_side_lobes(rest, count, width, noise, 0.0 if raw_gate else 0.4)
        count = keep_brightest(rest, count, limit)
        for i in range(count):
            rest[i, 0] = t
            # A bubble midway between pixels ties too; a true plateau keeps its centre.
            if rest[i, AREA] <= (8 if frames.shape[2] > 1 else 4):
                z, y, x = int(rest[i, 1]), int(rest[i, 2]), int(rest[i, 3])
                if gaussian is None:
                    _radial_symmetry(image, z, y, x, size, width, rest, i)
                else:
                    _from_profiles(image, z, y, x, size, noise[0, z], gaussian, profiles, rest[i])
        total += count
    return total
