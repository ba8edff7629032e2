"""Simulated nesting patterns, and flights over them with known links. Lengths are in metres."""

import geopandas
import numpy as np
from scipy.spatial import KDTree

ORIGIN, UTM = np.array([500_000.0, 4_400_000.0]), 32611


def colony(count, rng, spacing=1.0):
    """Nests that keep their distance, in a round colony with a wavy edge."""
    radius = np.sqrt(count / 2.2)
    xy = rng.uniform(-1.4 * radius, 1.4 * radius, (int(24 * radius**2) + 20, 2))
    first, second = KDTree(xy).query_pairs(0.72, output_type="ndarray").T
    undecided, kept = np.ones(len(xy), bool), np.zeros(len(xy), bool)
    while undecided.any():
        winners = undecided.copy()
        winners[second[undecided[first]]] = False
        kept |= winners
        undecided &= ~winners
        undecided[second[winners[first]]] = False
    xy = xy[kept]
    edge = 1 + 0.2 * np.sin(3 * np.arctan2(*xy.T) + rng.uniform(0, 6))
    return xy[np.argsort(np.hypot(*xy.T) / edge)[:count]] * spacing


def lattice(side, rng, jitter):
    column, row = np.mgrid[:side, :side].reshape(2, -1)
    return np.column_stack([column + row % 2 / 2, row * 0.866]) + rng.normal(0, jitter, (side**2, 2))


def distort(xy, rng, *, shift=3.0, turn=2.0, warp=0.7, wavelength=60.0, seam=1.2, seams=1):
    """Shifted, turned by degrees, bent by waves of that height, and broken along lines through the points."""

    def direction():
        angle = rng.uniform(0, 2 * np.pi)
        return np.array([np.cos(angle), np.sin(angle)])

    centred, angle = xy - xy.mean(axis=0), np.radians(turn) * rng.choice([-1, 1])
    moved = xy.mean(axis=0) + centred @ [[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]
    moved += shift * direction()
    for axis in (0, 1):
        moved[:, axis] += warp * np.sin(centred @ direction() * 2 * np.pi / wavelength + rng.uniform(0, 7))
    for _ in range(seams):
        across = centred @ direction()
        moved[across > np.quantile(across, rng.uniform(0.25, 0.75))] += seam * direction()
    return moved


def newcomers(xy, count, rng):
    """Places among the nests, no closer to any than the closest twentieth of them are to each other."""
    tree = KDTree(xy)
    gaps = tree.query(xy, [2])[0][:, 0]
    least, usual = np.quantile(gaps, [0.05, 0.5])
    places = xy[rng.integers(len(xy), size=20 * count)] + rng.normal(0, usual, (20 * count, 2))
    places = places[tree.query(places)[0] > least][: 2 * count]
    crowded = KDTree(places).query_pairs(least, output_type="ndarray")[:, 1]
    return np.delete(places, crowded, axis=0)[:count]


def revisit(xy, rng, *, lost=0.2, new=0.1, noise=0.06, **distortion):
    """Two flights, and for each point of the second its row in the first, or -1. Each has its own noise."""
    kept = np.flatnonzero(rng.random(len(xy)) >= lost)
    added = newcomers(xy, round(new * len(xy)), rng)
    order = rng.permutation(len(kept) + len(added))
    second = distort(np.concatenate([xy[kept], added]), rng, **distortion)[order]
    truth = np.concatenate([kept, np.full(len(added), -1)])[order]
    return xy + rng.normal(0, noise, xy.shape), second + rng.normal(0, noise, second.shape), truth


def layer(xy, **columns):
    return geopandas.GeoDataFrame(columns, geometry=geopandas.points_from_xy(*(xy + ORIGIN).T), crs=UTM)


def link_f1(tracks, truth):
    """Of the links between the first two flights."""
    first, second = (tracks.loc[tracks["flight"] == number, "nest"].to_numpy() for number in (1, 2))
    hits = (first[truth] == second)[truth >= 0].sum()
    return 2 * hits / (np.isin(second, first).sum() + (truth >= 0).sum())
