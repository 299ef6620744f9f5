"""The mesh and colors of each target type."""

from collections.abc import Callable

import numpy as np

from marine_perception.simulation.rendering.mesh import Color, Mesh, MeshBuilder
from marine_perception.simulation.scenario import Target, TargetType

WHITE = (0.95, 0.96, 0.96)
GRAY = (0.55, 0.54, 0.52)
BLACK = (0.12, 0.11, 0.11)
NAVY = (0.34, 0.17, 0.08)
BLUE = (0.62, 0.36, 0.12)
GREEN = (0.28, 0.45, 0.10)
RED = (0.12, 0.14, 0.76)
OXIDE = (0.16, 0.20, 0.48)
ORANGE = (0.10, 0.42, 0.92)
YELLOW = (0.12, 0.76, 0.94)
TEAK = (0.42, 0.56, 0.68)


def build_target_mesh(target: Target) -> Mesh:
    """Build the mesh of `target`, with colors and details selected by its seed."""
    builder = MeshBuilder(target.length_m, target.beam_m)
    _MESH_FUNCTIONS[target.target_type](builder, np.random.default_rng(target.seed))
    return builder.build_mesh()


def _choose_color(rng: np.random.Generator, *colors: Color) -> Color:
    return colors[rng.integers(len(colors))]


def _add_merchant_hull(builder: MeshBuilder, rng: np.random.Generator, freeboard_ratio: float) -> float:
    """Add a hull with its bridge aft, and return the deck spacing in meters."""
    level_m = min(2.8, builder.length_m / 36)
    color = _choose_color(rng, NAVY, BLACK, BLUE, RED, GREEN, GRAY)
    builder.add_hull(
        freeboard_ratio * builder.length_m,
        [(0.22, OXIDE), (0.94, color), (1, GRAY)],
        _choose_color(rng, OXIDE, GREEN),
        0.2,
        0.45,
    )
    builder.start_stack(-0.47, -0.42)
    builder.add_block(-0.47, -0.42, 0.5, 2 * level_m, WHITE)
    builder.add_block(-0.465, -0.425, 0.25, 2.6 * level_m, _choose_color(rng, color, YELLOW, RED), rake=0.005)
    builder.add_block(-0.462, -0.432, 0.22, 0.5 * level_m, BLACK)
    builder.start_stack(-0.42, -0.32)
    for _ in range(rng.integers(3, 6)):
        builder.add_block(-0.415, -0.325, 0.72, level_m, WHITE, windows=5)
    builder.add_block(-0.39, -0.32, 0.98, level_m, WHITE, windows=2)
    builder.add_mast(-0.36, 2.4 * level_m, WHITE, 0.25 * level_m)
    builder.start_stack(0.42, 0.44)
    builder.add_mast(0.43, 4 * level_m, WHITE, 0.2 * level_m)
    return level_m


def _add_cargo_ship(builder: MeshBuilder, rng: np.random.Generator) -> None:
    level_m = _add_merchant_hull(builder, rng, 0.05)
    for aft in np.arange(-0.3, 0.3, 0.082):
        builder.start_stack(aft, aft + 0.076)
        for _ in range(rng.integers(1, 4)):
            builder.add_block(
                aft,
                aft + 0.076,
                0.86,
                level_m,
                _choose_color(rng, OXIDE, BLUE, GRAY, ORANGE, NAVY, GREEN, WHITE, OXIDE),
            )


def _add_tanker(builder: MeshBuilder, rng: np.random.Generator) -> None:
    level_m = _add_merchant_hull(builder, rng, rng.uniform(0.03, 0.055))
    for aft in np.arange(-0.3, 0.3, 0.16):
        builder.start_stack(aft, aft + 0.15)
        builder.add_block(aft, aft + 0.15, 0.3, 0.5 * level_m, GRAY)
        builder.add_mast(aft + 0.07, rng.uniform(0.5, 3) * level_m, _choose_color(rng, WHITE, YELLOW), 0.3 * level_m)


def _add_ferry(builder: MeshBuilder, rng: np.random.Generator) -> None:
    level_m = min(2.8, builder.length_m / 17)
    stripe_color = _choose_color(rng, NAVY, BLUE, RED, GREEN)
    builder.add_hull(
        1.4 * level_m,
        [(0.12, BLACK), (0.6, _choose_color(rng, stripe_color, WHITE)), (0.72, stripe_color), (1, WHITE)],
        GRAY,
        0.3,
        0.3,
    )
    builder.start_stack(-0.45, 0.3)
    deck_count = 3 if builder.length_m > 60 else 2
    for deck_index in range(deck_count):
        builder.add_block(
            -0.44 + 0.06 * deck_index,
            0.29 - 0.035 * deck_index,
            0.9 - 0.05 * deck_index,
            level_m,
            WHITE,
            14 - 2 * deck_index,
            0.025,
        )
    builder.add_block(-0.12, 0.26 - 0.035 * deck_count, 0.7, 0.9 * level_m, WHITE, windows=3, rake=0.02)
    builder.add_block(-0.11, -0.02, 0.25, level_m, stripe_color, rake=0.03)
    builder.add_mast(-0.06, level_m, WHITE, 0.12 * level_m)


def _add_workboat_hull(builder: MeshBuilder, rng: np.random.Generator, aft: float, fore: float) -> float:
    """Add a hull with a wheelhouse from `aft` to `fore`, and return the deck spacing in meters."""
    level_m = min(2.4, builder.length_m / 9)
    color = _choose_color(rng, BLUE, RED, NAVY, GREEN, BLACK, ORANGE)
    builder.add_hull(
        0.85 * level_m, [(0.15, OXIDE), (0.8, color), (1, _choose_color(rng, WHITE, BLACK))], GRAY, 0.42, 0.8
    )
    builder.start_stack(aft, fore)
    builder.add_block(aft, fore, 0.66, level_m, WHITE, windows=3)
    builder.add_block(aft + 0.1, fore - 0.02, 0.56, 0.95 * level_m, WHITE, windows=4, rake=0.012)
    builder.add_block(aft + 0.09, fore - 0.02, 0.6, 0.08 * level_m, _choose_color(rng, ORANGE, WHITE))
    builder.add_mast(aft + 0.16, 0.8 * level_m, WHITE, 0.12 * level_m)
    builder.add_block(aft + 0.15, aft + 0.17, 0.35, 0.08 * level_m, WHITE)
    builder.add_mast(aft + 0.16, 0.9 * level_m, WHITE, 0.07 * level_m)
    return level_m


def _add_trawler(builder: MeshBuilder, rng: np.random.Generator) -> None:
    level_m = _add_workboat_hull(builder, rng, -0.08, 0.24)
    builder.start_stack(-0.3, -0.18)
    builder.add_block(-0.3, -0.18, 0.5, 0.5 * level_m, _choose_color(rng, GREEN, OXIDE))
    builder.start_stack(-0.44, -0.4)
    builder.add_mast(-0.42, 2 * level_m, ORANGE, 0.18 * level_m)
    builder.add_block(-0.43, -0.41, 0.8, 0.15 * level_m, ORANGE)


def _add_tug(builder: MeshBuilder, rng: np.random.Generator) -> None:
    level_m = _add_workboat_hull(builder, rng, -0.12, 0.22)
    builder.start_stack(-0.21, -0.13)
    builder.add_block(-0.21, -0.13, 0.4, 1.5 * level_m, _choose_color(rng, YELLOW, RED), rake=0.01)
    builder.add_block(-0.205, -0.145, 0.36, 0.25 * level_m, BLACK)


def _add_motorboat(builder: MeshBuilder, rng: np.random.Generator) -> None:
    scale_m = builder.length_m / 9
    color = _choose_color(rng, WHITE, WHITE, WHITE, NAVY, RED, GRAY, ORANGE)
    builder.add_hull(
        scale_m, [(0.14, NAVY), (0.68, color), (0.8, _choose_color(rng, NAVY, BLACK)), (1, WHITE)], WHITE, 0.5, 0.4
    )
    builder.start_stack(-0.5, -0.43)
    builder.add_block(-0.5, -0.43, 0.25, 0.4 * scale_m, BLACK, rake=0.01)
    builder.start_stack(-0.25, 0.3)
    builder.add_block(-0.25, 0.3, 0.72, 0.42 * scale_m, WHITE, rake=0.08)
    builder.add_block(-0.22, 0.14, 0.68, 0.62 * scale_m, (0.26, 0.2, 0.15), rake=0.09)
    if rng.random() < 0.8:
        builder.add_block(-0.3, 0.07, 0.7, 0.13 * scale_m, WHITE)
        if rng.random() < 0.5:
            builder.add_block(-0.22, 0.0, 0.55, 0.4 * scale_m, WHITE, rake=0.05)
        builder.add_mast(-0.15, 0.7 * scale_m, WHITE, 0.08 * scale_m)


def _add_sailboat(builder: MeshBuilder, rng: np.random.Generator) -> None:
    scale_m = builder.length_m / 10
    builder.add_hull(
        scale_m, [(0.15, NAVY), (0.85, _choose_color(rng, WHITE, WHITE, NAVY, RED)), (1, WHITE)], TEAK, 0.5, 0.2
    )
    builder.start_stack(-0.2, 0.2)
    builder.add_block(-0.2, 0.2, 0.55, 0.5 * scale_m, WHITE, windows=3, rake=0.06)
    if rng.random() < 0.75:
        clew_y = rng.choice([-0.5, 0.5])
        sail_color = _choose_color(rng, WHITE, WHITE, (0.78, 0.86, 0.9))
        builder.add_sail(
            [(0.07, 0, 2.2 * scale_m), (-0.36, clew_y, 2.3 * scale_m), (0.07, 0, 12.6 * scale_m)], sail_color
        )
        builder.add_sail(
            [(0.49, 0, 1.4 * scale_m), (0.1, clew_y, 1.9 * scale_m), (0.09, 0, 11.5 * scale_m)], sail_color
        )
    builder.add_mast(0.08, 11.5 * scale_m, GRAY, 0.15 * scale_m)


def _add_buoy(builder: MeshBuilder, rng: np.random.Generator) -> None:
    diameter_m = builder.length_m
    color = _choose_color(rng, RED, (0.25, 0.6, 0.1), YELLOW, RED, ORANGE)
    builder.add_cone(0.5, 0.5, 0.08 * diameter_m, BLACK)
    builder.add_cone(0.5, 0.48, 0.25 * diameter_m, color)
    if rng.random() < 0.3:
        builder.add_cone(0.42, rng.choice([0.04, 0.4]), 0.9 * diameter_m, color)
        return
    builder.add_cone(0.3, 0.22, 0.55 * diameter_m, color)
    builder.add_cone(0.22, 0.18, 0.3 * diameter_m, _choose_color(rng, color, color, WHITE, BLACK))
    builder.add_cone(0.18, 0.12, 0.45 * diameter_m, color)
    builder.add_cone(0.03, 0.03, 0.15 * diameter_m, BLACK)
    builder.add_cone(0.16, rng.choice([0.01, 0.16]), 0.3 * diameter_m, color)


_MESH_FUNCTIONS: dict[TargetType, Callable[[MeshBuilder, np.random.Generator], None]] = {
    TargetType.CARGO: _add_cargo_ship,
    TargetType.TANKER: _add_tanker,
    TargetType.FERRY: _add_ferry,
    TargetType.TRAWLER: _add_trawler,
    TargetType.TUG: _add_tug,
    TargetType.MOTORBOAT: _add_motorboat,
    TargetType.SAILBOAT: _add_sailboat,
    TargetType.BUOY: _add_buoy,
}
