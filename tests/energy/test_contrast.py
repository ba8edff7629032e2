import platform

import numba
import numpy as np
import pytest

from geoppd.base.window import Window
from geoppd.energy import bhattacharyya, pairs
from geoppd.energy.candidates import data_energy, new_candidates
from geoppd.energy.contrast import BlockContrast
from geoppd.energy.evidence import ContrastEvidence
from geoppd.energy.graphs import outlines
from geoppd.energy.shapes import discretise
from geoppd.simulation import Scene

RING = 1.5
SHAPES = discretise(3, 8, RING)


def reference_contrast(plane, y, x, shape, floor):
    dy, dx = np.mgrid[: plane.shape[0], : plane.shape[1]] - np.array([y, x])[:, None, None]
    turned = (dx + 1j * dy) * np.exp(-1j * SHAPES.angle[shape])

    def within(pad):
        radius = np.hypot(
            turned.real / (SHAPES.major[shape] + pad), turned.imag / (SHAPES.minor[shape] + pad)
        )
        return (radius <= 1 + 1e-10) & ~np.isnan(plane)

    inside, ring = plane[within(0)].astype(float), plane[within(RING) & ~within(0)].astype(float)
    if len(inside) == 0 or len(ring) < 2 or inside.mean() <= ring.mean():
        return 0
    first, second = inside.var() + floor, ring.var() + floor
    means = (inside.mean() - ring.mean()) ** 2 / (4 * (first + second))
    return means + np.log((first + second) / (2 * np.sqrt(first * second))) / 2


def colony(side=96, count=90):
    image, _ = Scene(width=side, height=side, count=count, shadows=True).arrays()
    return image[:3].mean(axis=0, dtype=np.float32)


@pytest.mark.parametrize("masked_share", [0, 0.3])
def test_the_kernels_match_the_definition(masked_share):
    random = np.random.default_rng(0)
    plane = colony()[20:60, 20:60].copy()
    plane[random.random(plane.shape) < masked_share] = np.nan
    sums, radius = bhattacharyya.row_sums(plane, 50.0), SHAPES.radius
    ys, xs = random.integers(radius, 40 - radius, (2, 12))
    ys[0], xs[0] = np.array(np.unravel_index(np.nanargmax(plane[8:-8, 8:-8]), (24, 24))) + 8
    shapes = np.tile(np.arange(len(SHAPES.major)), (12, 1))
    expected = [
        [reference_contrast(plane, y, x, s, 30) for s in shapes[0]] for y, x in zip(ys, xs, strict=True)
    ]

    at_points = np.column_stack(
        [bhattacharyya.contrast_at(sums, SHAPES.spans, 30.0, ys, xs, each.copy()) for each in shapes.T]
    )
    maps = np.array([bhattacharyya.contrast_map(sums, spans[None], 30.0, radius) for spans in SHAPES.spans])

    assert np.max(expected) > 0.3
    np.testing.assert_allclose(at_points, expected, atol=1e-4, rtol=1e-4)
    np.testing.assert_array_equal(maps[:, ys - radius, xs - radius].T, at_points)
    ys, xs = np.indices(maps.shape[1:]).reshape(2, -1) + radius
    shape, best = bhattacharyya.best_shapes(sums, SHAPES.spans, 30.0, ys, xs)
    np.testing.assert_array_equal([shape, best], [maps.argmax(axis=0).ravel(), maps.max(axis=0).ravel()])


@pytest.mark.parametrize(("gain", "offset"), [(257, 0), (1e-4, 0.3), (1, -30_000)])
def test_contrast_ignores_the_units_of_the_pixels(gain, offset):
    plane = colony()
    usual, changed = (
        BlockContrast(values, SHAPES, 1.0, 0.0).everywhere(3, SHAPES.radius)
        for values in (plane, plane * np.float32(gain) + np.float32(offset))
    )
    strong = usual > 0.3
    np.testing.assert_allclose(changed[strong], usual[strong], rtol=2e-3)


def test_screening_keeps_what_an_exhaustive_search_finds():
    evidence = ContrastEvidence(SHAPES, threshold=0.55, variance_floor=1.0, least_noise=0.0)
    planes = np.pad(colony(), evidence.margin, constant_values=np.nan)[None]
    window = Window(0, 0, 96, 96)
    best = evidence.energies(planes, window).min(axis=0)
    padded = np.pad(best, 1, constant_values=1)
    is_minimum = best == np.lib.stride_tricks.sliding_window_view(padded, (3, 3)).min(axis=(2, 3))

    found = evidence.candidates(planes, window)
    ys, xs = found["y"].astype(int), found["x"].astype(int)

    minima = set(zip(*np.nonzero(is_minimum & (best < 0)), strict=True))
    assert len(minima) >= 90
    assert minima <= set(zip(ys, xs, strict=True))
    np.testing.assert_allclose(found["energy"], best[ys, xs], atol=1e-6)


def test_the_best_fit_is_near_the_shape_drawn_and_scores_as_least_squares_does():
    templates, middle = outlines.templates(SHAPES), np.array([SHAPES.radius])
    for shape in range(len(SHAPES.major)):
        inside, ring = templates[..., shape] > 0, templates[..., shape] < 0
        (fit,) = outlines.fits(np.float32(1000 + 50 * inside), templates, middle, middle)
        assert ((templates[..., fit.argmax()] > 0) != inside).sum() <= 0.25 * inside.sum()
        assert fit[shape] == pytest.approx(50 / np.sqrt(1 / inside.sum() + 1 / ring.sum()), rel=1e-4)


def test_fits_are_the_sums_of_pixels_under_the_templates():
    plane, templates, radius = colony(), outlines.templates(SHAPES), SHAPES.radius
    ys, xs = np.random.default_rng(0).integers(radius, 96 - radius, (2, 300))
    patches = np.lib.stride_tricks.sliding_window_view(plane, templates.shape[:2])[ys - radius, xs - radius]
    np.testing.assert_allclose(
        outlines.fits(plane, templates, ys, xs), np.tensordot(patches, templates), atol=0.01
    )

    flat = np.full_like(plane, 90)
    flat[::3, ::5] = np.nan
    np.testing.assert_allclose(outlines.fits(flat, templates, ys, xs), 0, atol=1e-4)


def test_shapes_span_the_size_range_and_no_more():
    assert SHAPES.minor.min() == pytest.approx(1.5)
    assert SHAPES.major.max() == pytest.approx(4)
    assert (SHAPES.minor <= SHAPES.major).all()
    assert len(discretise(6, 6, RING).major) == 1


def test_data_energy_is_equation_15():
    np.testing.assert_allclose(data_energy(np.array([0, 1, 4, 12.0]), 4), [1, 0.75, 0, np.exp(-2) - 1])


@pytest.mark.skipif(platform.machine().lower() not in ("x86_64", "amd64"), reason="reads x86 assembly")
def test_the_inner_loops_vectorise():
    def assembly(kernel, *arguments):
        # A kernel loaded from the cache cannot be inspected.
        fresh = numba.njit(error_model="numpy")(kernel.py_func)
        fresh(*arguments)
        return fresh.inspect_asm(fresh.signatures[0])

    contrast = assembly(
        bhattacharyya.contrast_map, np.zeros((3, 12, 13)), SHAPES.spans[:1], 1.0, SHAPES.radius
    )
    none = np.zeros(0, np.int64)
    overlap = assembly(pairs.ellipse_overlaps, new_candidates(), none, none)
    assert all(packed in contrast for packed in ("addpd", "divpd", "sqrtps"))
    assert "sqrtpd" in overlap
