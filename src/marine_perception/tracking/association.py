"""Global nearest-neighbor assignment over the track-measurement pairs that passed a gate."""

import numpy as np
from numpy.typing import NDArray

from marine_perception.geometry.geodesy import FloatArray

Indices = NDArray[np.intp]

_COST_SCALE = 1000  # costs are rounded to integers, because SciPy's solver can loop on nearly equal floats


def solve_assignment(track_indices: Indices, measurement_indices: Indices, log_ratio: FloatArray) -> Indices:
    """Return the indices of the pairs with the highest total `log_ratio` that use no track or measurement twice.

    All arguments are [P], one entry for each candidate pair. `log_ratio` is the log-likelihood ratio against leaving
    both unassociated, so only a pair with a positive one is selected. The run time depends on P alone.
    """
    pairs = (log_ratio > 0).nonzero()[0]
    track_indices = track_indices[pairs]
    measurement_indices = measurement_indices[pairs]
    is_track_unique = np.bincount(track_indices)[track_indices] == 1
    is_measurement_unique = np.bincount(measurement_indices)[measurement_indices] == 1
    is_ambiguous = ~(is_track_unique & is_measurement_unique)
    if not is_ambiguous.any():
        return pairs
    ambiguous_pairs = pairs[is_ambiguous]
    selected = _match_pairs(track_indices[is_ambiguous], measurement_indices[is_ambiguous], log_ratio[ambiguous_pairs])
    return np.sort(np.append(pairs[~is_ambiguous], ambiguous_pairs[selected]))


def _match_pairs(track_indices: Indices, measurement_indices: Indices, log_ratio: FloatArray) -> Indices:
    from scipy.sparse import csr_matrix
    from scipy.sparse.csgraph import min_weight_full_bipartite_matching

    rows = np.unique(track_indices, return_inverse=True)[1]
    row_count = rows.max() + 1
    # Each track also has a column of its own, with a log ratio of 0, for a missed detection.
    miss_rows = np.arange(row_count)
    miss_columns = measurement_indices.max() + 1 + miss_rows
    cost = np.round((log_ratio.max() + 1 - np.append(log_ratio, np.zeros(row_count))) * _COST_SCALE)
    graph = csr_matrix((cost, (np.append(rows, miss_rows), np.append(measurement_indices, miss_columns))))
    matched_columns = min_weight_full_bipartite_matching(graph)[1]
    return (matched_columns[rows] == measurement_indices).nonzero()[0]
