"""Model-labelled outlines for nuclei that a person marked with a point alone."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image, ImageDraw
from scipy import ndimage

_ANGLES = np.linspace(0, 2 * np.pi, 48, endpoint=False)
_RADII = np.arange(0.0, 44.0)  # pixels at 0.25 µm
_LEAST_RADIUS = 6
_PATCH, _SAME_PIXELS = 12, 3.0  # the side of what is sought in another crop, and the levels by which JPEG alters it
_BEND_COST = 0.004
_PASSED_EDGE_COST = 0.035  # without it, a small cell's own border wins over that of its nucleus


def brightness(pixels: np.ndarray) -> np.ndarray:
    """Of (H, W, 3) uint8, on a scale on which an edge between two dark things counts as much as one on glass."""
    return ndimage.gaussian_filter(np.log(pixels.mean(2) + 25.0), 1.5)


def outline_around(light: np.ndarray, x: float, y: float) -> np.ndarray:
    """(48, 2) corners (x, y) of the closed curve around a point across which `light` rises most."""
    centre = np.array([x, y], float)
    first = _best_curve(light, centre)
    return _best_curve(light, centre + (first.mean(0) - centre).clip(-6, 6))


def fill(outline: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    canvas = Image.new("1", (shape[1], shape[0]))
    ImageDraw.Draw(canvas).polygon(outline.ravel().tolist(), fill=1)
    return np.array(canvas)


def dark_spots(pixels: np.ndarray, least_depth: float) -> np.ndarray:
    """(N, 2) positions (x, y) of spots about as large as a leukocyte. Red light passes red cells, but not nuclei."""
    red = np.log(pixels[..., 0] + 25.0)
    depth = ndimage.gaussian_filter(red, 16) - ndimage.gaussian_filter(red, 5)
    return np.argwhere((depth == ndimage.maximum_filter(depth, 21)) & (depth > least_depth))[:, ::-1]


def _best_curve(light: np.ndarray, centre: np.ndarray) -> np.ndarray:
    directions = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)], 1)
    points = centre + directions[:, None] * _RADII[:, None]
    rays = ndimage.map_coordinates(light, [points[..., 1], points[..., 0]], order=1, mode="nearest")
    rise = np.gradient(rays, axis=1)
    passed = (rays - np.minimum.accumulate(rays, axis=1)).cumsum(1) / np.sqrt(1 + _RADII)
    gain = rise * np.sqrt(_RADII / 15) - _PASSED_EDGE_COST * passed
    gain[:, :_LEAST_RADIUS] = -1
    bend = _BEND_COST * np.square(_RADII[:, None] - _RADII) * 15 / (5 + _RADII)
    # The middle one of three laps closes on itself, near enough.
    total, choices = np.zeros(len(_RADII)), []
    for ray in np.tile(gain, (3, 1)):
        options = total - bend
        choices.append(options.argmax(1))
        total = options.max(1) + ray
    path = [int(total.argmax())]
    for choice in choices[:0:-1]:
        path.append(choice[path[-1]])
    radii = ndimage.gaussian_filter1d(_RADII[path[::-1]][len(_ANGLES) : 2 * len(_ANGLES)], 1.5, mode="wrap")
    return centre + directions * radii[:, None]


def marks_in_crops(crops: list[np.ndarray]) -> list[np.ndarray]:
    """For one field's crops, each centred on a mark: the (N, 2) marks (x, y) that each shows, its own first.

    Where crops overlap, the middle of one is found in the other. That tells which nuclei touch, but are two.
    """
    greys, side = np.stack(crops).mean(3, dtype=np.float32), len(crops[0])
    first = (side - _PATCH) // 2
    middles = greys[:, first : first + _PATCH, first : first + _PATCH].reshape(len(crops), -1)
    found = []
    for index, grey in enumerate(greys):
        windows = sliding_window_view(grey, (_PATCH, _PATCH)).reshape(-1, _PATCH**2)
        distances = np.square(windows).sum(1) - 2 * middles @ windows.T
        shifts = [(0, 0)]
        for other, place in enumerate(distances.argmin(1)):
            down, across = np.array(divmod(place, side - _PATCH + 1)) - first
            here = grey[max(0, down) : side + min(0, down), max(0, across) : side + min(0, across)]
            there = greys[other, max(0, -down) : side - max(0, down), max(0, -across) : side - max(0, across)]
            if other != index and np.hypot(down, across) > 8 and np.abs(here - there).mean() < _SAME_PIXELS:
                shifts.append((across, down))
        found.append(np.array(shifts) + (side - 1) / 2)
    return found


def nuclei_at(light: np.ndarray, marks: np.ndarray) -> np.ndarray:
    """(H, W) ids from 1. Where outlines overlap, a pixel goes to the nearest mark."""
    ids, nearest = np.zeros(light.shape, np.int32), np.full(light.shape, np.inf)
    for number, (x, y) in enumerate(marks, 1):
        rows, columns = np.nonzero(fill(outline_around(light, x, y), light.shape))
        distances = np.hypot(columns[:, None] - marks[:, 0], rows[:, None] - marks[:, 1])
        own = distances[:, number - 1]
        # An outline that has swallowed another mark loses what lies nearer to that one.
        swallowed = distances[:, distances.min(0) < 1].min(1, initial=np.inf)
        keep = (own <= swallowed) & (own < nearest[rows, columns])
        ids[rows[keep], columns[keep]], nearest[rows[keep], columns[keep]] = number, own[keep]
    return ids
