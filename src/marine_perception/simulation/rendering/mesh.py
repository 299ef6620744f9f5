"""Quadrilateral meshes in a hull's frame: x forward, y to port, z up from the waterline."""

from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

Color = tuple[float, float, float]  # BGR, 0 to 1
Interval = tuple[float, float]

_WINDOW_COLOR: Color = (0.20, 0.15, 0.11)
_CONE_SIDE_COUNT = 10


class _Layer(IntEnum):
    """Faces are drawn in this order."""

    DECK = 0
    SUPERSTRUCTURE = 1
    HULL_SIDE = 2


@dataclass(frozen=True)
class Mesh:
    """Faces, with the sort keys of the painter's algorithm. Stacks do not overlap in x, nor their blocks in z."""

    vertices_m: NDArray  # [faces, 4, 3], counterclockwise from outside
    normals: NDArray  # [faces, 3]
    colors: NDArray  # [faces, 3]
    layers: NDArray  # [faces]
    stack_x_m: NDArray  # [faces, 2]: the x interval of the face's stack
    block_z_m: NDArray  # [faces, 2]: the z interval of the face's block

    def sort_visible_faces(self, camera_position_m: NDArray) -> NDArray:
        """Return the indices of the faces that point toward `camera_position_m` [3], from back to front."""
        x_m, _, z_m = camera_position_m
        block_distances_m = np.abs(np.clip(z_m, *self.block_z_m.T) - z_m)
        stack_distances_m = np.abs(np.clip(x_m, *self.stack_x_m.T) - x_m)
        order = np.lexsort((-block_distances_m, -stack_distances_m, self.layers))
        is_front_facing = np.einsum("ij,ij->i", self.normals, camera_position_m - self.vertices_m[:, 0]) > 0
        return order[is_front_facing[order]]


@dataclass
class MeshBuilder:
    """Builds a mesh. x is a fraction of the length (−0.5 to 0.5), y a fraction of the beam, and z is in meters."""

    length_m: float
    beam_m: float
    _faces: list[tuple] = field(default_factory=list)
    _stack_x: Interval = (0.0, 0.0)
    _stack_top_m: float = 0.0
    _deck_height_m: float = 0.0

    def add_hull(
        self, freeboard_m: float, bands: list[tuple[float, Color]], deck_color: Color, bow_fraction: float, sheer: float
    ) -> None:
        """Add the deck and the sides.

        Args:
            freeboard_m: height of the deck amidships.
            bands: the top of each color band as a fraction of `freeboard_m`, and its color, from the waterline up.
            deck_color: color of the deck.
            bow_fraction: the fraction of the length that tapers.
            sheer: rise of the deck at the bow, as a fraction of `freeboard_m`.
        """
        self._deck_height_m = freeboard_m
        taper = np.array([0, 0.3, 0.55, 0.75, 0.9, 1])
        x = np.concatenate([[-0.5, -0.42, -0.3, -0.1], 0.5 - bow_fraction + bow_fraction * taper])
        half_beam = 0.5 * np.concatenate([[0.78, 0.93, 1, 1], 1 - taper**2.2])
        rise = np.concatenate([np.zeros(4), taper**1.5])

        def compute_side_curve(height_fraction: float, side: int) -> NDArray:
            rake = (1 - height_fraction) * rise * min(0.8 * freeboard_m / self.length_m, 0.4 * bow_fraction)
            flare = 1 - (1 - height_fraction) * (0.06 + 0.3 * rise)
            z_m = height_fraction * freeboard_m * (1 + sheer * rise)
            return np.column_stack([x - rake, side * half_beam * flare, z_m])

        def compute_contour(height_fraction: float) -> NDArray:
            port_from_bow = compute_side_curve(height_fraction, 1)[-2::-1]
            return np.concatenate([compute_side_curve(height_fraction, -1), port_from_bow])

        port = compute_side_curve(1, 1)
        starboard = compute_side_curve(1, -1)
        for i in range(len(x) - 1):
            self._add_face([starboard[i], starboard[i + 1], port[i + 1], port[i]], deck_color, _Layer.DECK)
        lower = compute_contour(0.0)
        for top_fraction, color in bands:
            upper = compute_contour(top_fraction)
            for i in range(len(lower)):
                self._add_face([lower[i - 1], lower[i], upper[i], upper[i - 1]], color, _Layer.HULL_SIDE)
            lower = upper

    def start_stack(self, aft: float, fore: float) -> None:
        """Start a stack of blocks on the deck, between the x coordinates `aft` and `fore`."""
        self._stack_x = (aft, fore)
        self._stack_top_m = self._deck_height_m

    def add_block(
        self, aft: float, fore: float, width: float, height_m: float, color: Color, windows: int = 0, rake: float = 0.0
    ) -> None:
        """Add a box to the stack, with `windows` along each side and the top of its front moved aft by `rake`."""
        z_m = self._extend_stack(height_m)
        bottom = _build_rectangle(aft, fore, width, z_m[0])
        top = _build_rectangle(aft + 0.25 * rake, fore - rake, width * (1 - rake), z_m[1])
        self._add_face(list(top), color, z_m=z_m)
        end_window_count = max(round(windows * width * self.beam_m / ((fore - aft) * self.length_m)), 1)
        for i in range(4):
            wall = np.array([bottom[i - 1], bottom[i], top[i], top[i - 1]])
            self._add_face(list(wall), color, z_m=z_m)
            window_count = windows if i % 2 or not windows else end_window_count
            for window_index in range(window_count):
                start = 0.05 + 0.9 * (window_index + 0.1) / window_count
                end = 0.05 + 0.9 * (window_index + 0.9) / window_count
                corners = ((start, 0.42), (end, 0.42), (end, 0.8), (start, 0.8))
                self._add_face([_interpolate_quad(wall, u, v) for u, v in corners], _WINDOW_COLOR, z_m=z_m)

    def add_mast(self, x: float, height_m: float, color: Color, thickness_m: float) -> None:
        half_thickness = thickness_m / self.length_m / 2
        self.add_block(x - half_thickness, x + half_thickness, thickness_m / self.beam_m, height_m, color)

    def add_sail(self, vertices: list[tuple[float, float, float]], color: Color) -> None:
        """Add a two-sided triangle."""
        for triangle in (vertices, vertices[::-1]):
            self._add_face([*triangle, triangle[-1]], color, z_m=(self._stack_top_m, self._stack_top_m))

    def add_cone(self, bottom_radius: float, top_radius: float, height_m: float, color: Color) -> None:
        """Add a truncated cone to the stack."""
        z_m = self._extend_stack(height_m)
        angles = np.linspace(0, 2 * np.pi, _CONE_SIDE_COUNT, endpoint=False)
        bottom, top = (
            np.column_stack([radius * np.cos(angles), radius * np.sin(angles), np.full(_CONE_SIDE_COUNT, z)])
            for radius, z in zip((bottom_radius, top_radius), z_m, strict=True)
        )
        top_center = (0, 0, z_m[1])
        for i in range(_CONE_SIDE_COUNT):
            self._add_face([bottom[i - 1], bottom[i], top[i], top[i - 1]], color, z_m=z_m)
            self._add_face([top[i - 1], top[i], top_center, top_center], color, z_m=z_m)

    def build_mesh(self) -> Mesh:
        vertices, colors, layers, stack_x, block_z_m = (np.array(column) for column in zip(*self._faces, strict=True))
        vertices_m = vertices * (self.length_m, self.beam_m, 1)
        normals = np.cross(vertices_m[:, 2] - vertices_m[:, 0], vertices_m[:, 3] - vertices_m[:, 1])
        normals /= np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-12)
        return Mesh(vertices_m, normals, colors, layers, stack_x * self.length_m, block_z_m)

    def _extend_stack(self, height_m: float) -> Interval:
        """Raise the top of the stack by `height_m`, and return the added z interval."""
        bottom_m = self._stack_top_m
        self._stack_top_m += height_m
        return bottom_m, self._stack_top_m

    def _add_face(
        self, vertices: list, color: Color, layer: _Layer = _Layer.SUPERSTRUCTURE, z_m: Interval = (0.0, 0.0)
    ) -> None:
        stack_x = self._stack_x if layer is _Layer.SUPERSTRUCTURE else (0.0, 0.0)
        self._faces.append((np.array(vertices, float), color, layer.value, stack_x, z_m))


def _build_rectangle(aft: float, fore: float, width: float, z_m: float) -> NDArray:
    return np.array([(aft, -width / 2, z_m), (fore, -width / 2, z_m), (fore, width / 2, z_m), (aft, width / 2, z_m)])


def _interpolate_quad(quad: NDArray, u: float, v: float) -> NDArray:
    return (1 - v) * (quad[0] + u * (quad[1] - quad[0])) + v * (quad[3] + u * (quad[2] - quad[3]))
