"""The state and attributes of all tracks, as columns with one row for each track."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from marine_perception.geometry.geodesy import ComplexArray, FloatArray, LocalProjection
from marine_perception.tracking import imm
from marine_perception.tracking.ais_maneuver_model import HISTORY_COLUMN_COUNT, HISTORY_LENGTH, MOVING_STATE_COUNT

Rows = NDArray[np.intp]
Mask = NDArray[np.bool_]

SOURCES = ("ais", "camera", "radar")
AIS, CAMERA, RADAR = range(3)
NEVER = -1e18  # the stamp of an event that has not occurred

_INITIAL_CAPACITY = 16
_MAX_SCORE = 3.0
_MIN_CONFIRMATION_HIT_COUNT = 3
_BUOY_STATIONARY_ODDS = 10.0
_VESSEL_STATIONARY_ODDS = 0.1


def _define_column(default: Any, shape: tuple[int, ...] = ()) -> Any:
    return np.full(shape, default)


class TrackTable:
    """A track keeps its row until it is deleted. Positions, vectors and angles are in the map frame.

    In a relative table, that frame moves with own ship, so velocities are relative to own ship.
    """

    is_active: Mask = _define_column(False)
    id: NDArray[np.int64] = _define_column(0)  # 0 until first confirmed
    is_confirmed: Mask = _define_column(False)  # cleared when the score runs out; the track keeps its id
    creation_stamp: FloatArray = _define_column(0.0)
    update_stamp: FloatArray = _define_column(NEVER, (len(SOURCES),))  # of the last measurement from each source
    score: FloatArray = _define_column(0.0)  # confirmed at 1, rejected below 0
    hit_count: NDArray[np.int64] = _define_column(0)
    radar_number: NDArray[np.int64] = _define_column(-1)

    stamp: FloatArray = _define_column(0.0)  # of the filter state
    mean: FloatArray = _define_column(0.0, (imm.MODE_COUNT, imm.STATE_SIZE))
    covariance: FloatArray = _define_column(0.0, (imm.MODE_COUNT, imm.STATE_SIZE, imm.STATE_SIZE))
    mode_probability: FloatArray = _define_column(0.0, (imm.MODE_COUNT,))
    position: ComplexArray = _define_column(0j)  # combined over the modes; with AIS, the antenna's
    velocity: ComplexArray = _define_column(0j)

    mmsi: NDArray[np.int64] = _define_column(-1)
    ais_interval_s: FloatArray = _define_column(0.0)  # expected between reports
    center_offset: ComplexArray = _define_column(0j)  # from the antenna to the hull's center
    center_sigma_m: FloatArray = _define_column(0.0)
    length_m: FloatArray = _define_column(np.nan)
    beam_m: FloatArray = _define_column(np.nan)
    heading_rad: FloatArray = _define_column(np.nan)
    is_virtual: Mask = _define_column(False)  # a virtual aid to navigation
    ais_history: FloatArray = _define_column(np.nan, (HISTORY_LENGTH, HISTORY_COLUMN_COUNT))
    ais_state_probabilities: FloatArray = _define_column(0.0, (MOVING_STATE_COUNT,))  # from `ais_history`

    image_track_id: NDArray[np.int64] = _define_column(0)  # of the last associated detection; 0 for none
    width_rad: FloatArray = _define_column(np.nan)  # angular width when not truncated by the image border
    occlusion_stamp: FloatArray = _define_column(NEVER)  # when it was last behind another hull
    buoy_score: FloatArray = _define_column(0.0)  # class score: positive for a buoy, negative for a ship

    wake_stamp: FloatArray = _define_column(NEVER)
    wake_trend: FloatArray = _define_column(np.nan, (5,))  # see wake_updater.py

    alarm: Mask = _define_column(False)
    alarm_consistent_stamp: FloatArray = _define_column(NEVER)  # when the alarm condition last equaled `alarm`

    def __init__(self, track_ids: Iterator[int] | None = None, *, is_relative: bool = False) -> None:
        """Create an empty table. Tables that share the iterator `track_ids` never assign the same id."""
        self.is_relative = is_relative
        self.attributes: dict[int, dict[str, Any]] = {}  # by row: the fields of its Track that are not in a column
        self.last_id = 0
        self._track_ids = track_ids or itertools.count(1)
        self._defaults = {name: value for name, value in vars(TrackTable).items() if isinstance(value, np.ndarray)}
        fields = [(name, default.dtype, default.shape) for name, default in self._defaults.items()]
        self._row_dtype = np.dtype(fields, align=True)
        self._default_row = np.array([tuple(self._defaults.values())], self._row_dtype).view(np.uint8)
        self._storage = np.empty((0, self._row_dtype.itemsize), np.uint8)
        self._grow_storage(_INITIAL_CAPACITY)

    def get_active_rows(self) -> Rows:
        """Return the rows that hold a track, tentative or confirmed."""
        return self.is_active.nonzero()[0]

    def add_tracks(self, state: imm.ImmState, stamp: FloatArray | float) -> Rows:
        """Create a tentative track for each entry of `state`, at `stamp`, and return their rows."""
        track_count = len(state.mean)
        capacity = len(self.is_active)
        if capacity - np.count_nonzero(self.is_active) < track_count:
            self._grow_storage(max(capacity, track_count))
        rows = (~self.is_active).nonzero()[0][:track_count]
        self._storage[rows] = self._default_row
        self.is_active[rows] = True
        self.creation_stamp[rows] = stamp
        self.set_state(rows, state, stamp)
        self.attributes.update((row, {}) for row in rows.tolist())
        return rows

    def delete_tracks(self, rows: Rows) -> None:
        """Free `rows` for reuse."""
        self.is_active[rows] = False
        self.is_confirmed[rows] = False
        for row in rows.tolist():
            del self.attributes[row]

    def confirm_tracks(self, rows: Rows) -> None:
        """Confirm `rows`, and assign an id to those that have none."""
        self.is_confirmed[rows] = True
        for row in rows[self.id[rows] == 0].tolist():
            self.last_id = next(self._track_ids)
            self.id[row] = self.last_id

    def update_score(self, rows: Rows, increment: FloatArray | float) -> None:
        """Add `increment` to the scores. A track without AIS is confirmed at 1, and no longer confirmed below 0."""
        score = np.minimum(self.score[rows] + increment, _MAX_SCORE)
        has_no_ais = self.mmsi[rows] < 0
        self.score[rows] = np.where(self.id[rows] > 0, np.maximum(score, 0), score)
        self.is_confirmed[rows[has_no_ais & (score < 0)]] = False
        is_confirmable = has_no_ais & (score >= 1) & ~self.is_confirmed[rows]
        if is_confirmable.any():
            self.confirm_tracks(rows[is_confirmable & (self.hit_count[rows] >= _MIN_CONFIRMATION_HIT_COUNT)])

    def get_state(self, rows: Rows) -> imm.ImmState:
        """Return a copy of the filter states, each at its own `stamp`."""
        return imm.ImmState(self.mean[rows], self.covariance[rows], self.mode_probability[rows])

    def set_state(self, rows: Rows, state: imm.ImmState, stamp: FloatArray | float) -> None:
        """Store the filter states, valid at `stamp`, and their combined position and velocity."""
        self.mean[rows] = state.mean
        self.covariance[rows] = state.covariance
        self.mode_probability[rows] = state.mode_probability
        self.stamp[rows] = stamp
        kinematics = (imm.view_as_complex(state.mean) * state.mode_probability[..., None]).sum(axis=1)
        self.position[rows] = kinematics[:, 0]
        self.velocity[rows] = kinematics[:, 1]

    def predict_states(self, rows: Rows, stamp: FloatArray | float) -> tuple[imm.ImmState, FloatArray]:
        """Return the states predicted to `stamp`, and the lag [N] in seconds of those that are already later."""
        elapsed_s = stamp - self.stamp[rows]
        return imm.predict(self.get_state(rows), np.maximum(elapsed_s, 0)), np.maximum(-elapsed_s, 0)

    def compute_estimate(self, rows: Rows, stamp: FloatArray | float) -> imm.GaussianState:
        """Return the combined estimates, predicted or retrodicted to `stamp`."""
        state, lag_s = self.predict_states(rows, stamp)
        return imm.retrodict_state(imm.combine_modes(state), lag_s)

    def get_output_estimate(self, rows: Rows, estimate: imm.GaussianState) -> imm.GaussianState:
        """Return `estimate` with the stationary prior applied to tracks without AIS, unless `is_relative`."""
        has_no_ais = self.mmsi[rows] < 0
        if self.is_relative or not has_no_ais.any():
            return estimate
        prior_odds = np.where(self.buoy_score[rows] > 0, _BUOY_STATIONARY_ODDS, _VESSEL_STATIONARY_ODDS)
        return imm.apply_stationary_prior(estimate, np.where(has_no_ais, prior_odds, 0.0))

    def extrapolate_centers(self, rows: Rows, stamp: float) -> ComplexArray:
        """Return the hull centers [N] at `stamp` by dead reckoning, which is cheap enough for coarse gating."""
        return self.position[rows] + self.center_offset[rows] + self.velocity[rows] * (stamp - self.stamp[rows])

    def compute_position_sigma_m(self, rows: Rows) -> FloatArray:
        """Return the radial standard deviation [N] of the position in the steady mode."""
        return np.sqrt(self.covariance[rows, 0, imm.EAST, imm.EAST] + self.covariance[rows, 0, imm.NORTH, imm.NORTH])

    def reproject_tracks(self, old_projection: LocalProjection, new_projection: LocalProjection) -> None:
        """Transform every track from the map frame of `old_projection` to that of `new_projection`."""
        rows = self.get_active_rows()
        latitude_deg, longitude_deg, old_rotation_scale = old_projection.to_geodetic_with_scale(self.position[rows])
        position, new_rotation_scale = new_projection.project(latitude_deg, longitude_deg)
        rotation_scale = new_rotation_scale / old_rotation_scale
        self.set_state(rows, imm.reproject_state(self.get_state(rows), position, rotation_scale), self.stamp[rows])
        self.center_offset[rows] *= rotation_scale
        self.heading_rad[rows] += np.angle(rotation_scale)

    def _grow_storage(self, row_count: int) -> None:
        self._storage = np.concatenate([self._storage, np.tile(self._default_row, (row_count, 1))])
        records = self._storage.view(self._row_dtype)[:, 0]
        for name in self._defaults:
            setattr(self, name, records[name])
