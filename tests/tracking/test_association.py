import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from marine_perception.tracking.association import solve_assignment

deterministic = settings(max_examples=40, derandomize=True, deadline=None)


@deterministic
@given(st.integers(0, 10**6))
def test_solve_assignment_random_scores_matches_exhaustive_search(seed):
    scores = np.random.default_rng(seed).normal(0, 3, (4, 4))
    tracks, measurements = np.indices((4, 4)).reshape(2, -1)
    max_total_score = max(np.maximum(scores[range(4), order], 0).sum() for order in itertools.permutations(range(4)))
    assert scores.ravel()[solve_assignment(tracks, measurements, scores.ravel())].sum() == pytest.approx(
        max_total_score, abs=0.01
    )
