"""Write randomized simulated images with exact labels, in the layout that `train` reads."""

import json
import math
from collections.abc import Callable, Iterator
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from marine_perception.classes import BUOY, SHIP, UNLABELED, WAKE
from marine_perception.geometry.camera import Intrinsics, Mount, PosedCamera
from marine_perception.simulation.encounters import create_random_target
from marine_perception.simulation.motion import Motion, WaveMotion
from marine_perception.simulation.rendering.renderer import Renderer, Rendering
from marine_perception.simulation.rendering.sprites import Sprite
from marine_perception.simulation.scenario import FogBank, Scenario, Shore, Target, TargetType, Weather

_TARGET_TYPE_PROBABILITIES = (0.11, 0.06, 0.14, 0.1, 0.06, 0.25, 0.08, 0.2)  # in the order of TargetType
_TELEPHOTO_PROBABILITY = 0.35
_MAX_TARGET_RANGE_M = 6000
_CAPTURE_TIME_S = 40.0  # 10 s after the targets start to turn
_MIN_TRANSMISSION = 0.06  # a hull in denser haze is unlabeled
_MIN_HULL_OPACITY = 0.4
_MIN_WAKE_OPACITY = 0.28
_MIN_HULL_AREA_PX = 4
_MIN_WAKE_AREA_PX = 30
_MIN_VISIBLE_FRACTION = 0.15
_CONTOUR_SUPERSAMPLING = 4
_SHIP_CATEGORY_ID = 1
_SECOND_CATEGORY_ID = 2  # buoy in the objects file, wake in the wakes file
_JPEG_OPTIONS = (cv2.IMWRITE_JPEG_QUALITY, 72, cv2.IMWRITE_JPEG_OPTIMIZE, 1)
_PNG_OPTIONS = (cv2.IMWRITE_PNG_COMPRESSION, 6)


def write_synthetic_dataset(
    output_directory: Path,
    seeds: range,
    width: int,
    height: int,
    on_progress: Callable[[float], object] = lambda fraction: None,
) -> None:
    """Write one `width` × `height` image per seed under images/, and COCO files and scene masks under labels/."""
    image_directory = output_directory / "images/simulated"
    mask_directory = output_directory / "labels/scene_train/simulated"
    image_directory.mkdir(parents=True)
    mask_directory.mkdir(parents=True)
    images: list[dict] = []
    objects: list[dict] = []
    wakes: list[dict] = []
    for image_id, seed in enumerate(seeds, 1):
        on_progress(image_id / len(seeds))
        scenario, camera = create_random_scene(seed, width, height)
        rendering = Renderer(scenario).render(camera, _CAPTURE_TIME_S)
        images.append({"id": image_id, "file_name": f"simulated/{seed:06}.jpg", "width": width, "height": height})
        scene = rendering.scene.copy()
        for target, hull_mask, wake_mask, transmission in _find_visible_targets(rendering):
            if transmission < _MIN_TRANSMISSION:
                scene[hull_mask] = UNLABELED
            elif target.is_buoy:
                _add_annotation(objects, hull_mask, image_id=image_id, category_id=_SECOND_CATEGORY_ID)
            else:
                _add_annotation(objects, hull_mask, image_id=image_id, category_id=_SHIP_CATEGORY_ID)
                ship_id = _add_annotation(wakes, hull_mask, image_id=image_id, category_id=_SHIP_CATEGORY_ID)
                if wake_mask.sum() >= _MIN_WAKE_AREA_PX:
                    _add_annotation(
                        wakes, wake_mask, image_id=image_id, category_id=_SECOND_CATEGORY_ID, ship_id=ship_id
                    )
        jpeg = cv2.imencode(".jpg", rendering.image, _JPEG_OPTIONS)[1]
        (image_directory / f"{seed:06}.jpg").write_bytes(jpeg.tobytes())
        png = cv2.imencode(".png", scene, _PNG_OPTIONS)[1]
        (mask_directory / f"{seed:06}.png").write_bytes(png.tobytes())
    _write_coco_file(output_directory / "labels/objects_train.json", images, objects, BUOY)
    wake_images = [image | {"hulls_labelled": True} for image in images]
    _write_coco_file(output_directory / "labels/wakes_train.json", wake_images, wakes, WAKE)


def create_random_scene(seed: int, width: int, height: int) -> tuple[Scenario, PosedCamera]:
    """Create a random scenario and camera. A third have a narrow field of view, like a crop of a larger frame."""
    rng = np.random.default_rng([seed, 1])  # independent of the stream of create_encounter_scenario
    is_telephoto = rng.random() < _TELEPHOTO_PROBABILITY
    field_of_view_deg = rng.uniform(18, 36) if is_telephoto else rng.uniform(45, 90)
    intrinsics = Intrinsics.from_field_of_view(width, height, field_of_view_deg)
    pitch_rad = rng.uniform(-0.15, 0.3) * height / intrinsics.fy
    camera_height_m = _sample_log_uniform(rng, 2, 18)
    roll_rad = rng.normal(0, 0.05)
    mount = Mount.from_angles((0, 0, camera_height_m), roll_rad, pitch_rad)
    targets = _sample_targets(rng, intrinsics, max_length_px=width * (0.3 if is_telephoto else 0.45))

    max_range_m = max((float(np.hypot(*_compute_capture_position(target))) for target in targets), default=0)
    distance_m = max(1.2 * max_range_m, _sample_log_uniform(rng, 800, 8000))
    start_yaw_rad = rng.uniform(-2, 0.3)
    end_yaw_rad = start_yaw_rad + rng.uniform(1, 2.2)
    shore = Shore(distance_m, start_yaw_rad, end_yaw_rad, height_m=distance_m * rng.uniform(0.02, 0.1))
    scenario = Scenario(
        own_ship=Motion(0, 0),
        wave_motion=WaveMotion(),
        targets=targets,
        weather=_sample_weather(rng),
        shore=shore if rng.random() < 0.6 else None,
        seed=int(rng.integers(2**31)),
    )
    return scenario, PosedCamera.from_body(intrinsics, mount, np.zeros(3), np.eye(3))


def _sample_targets(rng: np.random.Generator, intrinsics: Intrinsics, max_length_px: float) -> tuple[Target, ...]:
    """Sample up to eight targets in view that do not overlap, with log-uniform lengths in the image."""
    targets: list[Target] = []
    for _ in range(rng.integers(0, 9)):
        target_type = list(TargetType)[rng.choice(len(TargetType), p=_TARGET_TYPE_PROBABILITIES)]
        azimuth_rad = rng.uniform(-1, 1) * math.atan(intrinsics.width / 2 / intrinsics.fx)
        target_seed = rng.integers(2**31)
        length_limits_px = (4, 36) if target_type is TargetType.BUOY else (9, max_length_px)
        length_px = _sample_log_uniform(rng, *length_limits_px)
        # The same seed twice: at the origin to get its length, then at the range that projects it to `length_px`.
        target_at_origin = create_random_target(np.random.default_rng(target_seed), target_type, 0, 0)
        range_m = min(target_at_origin.length_m * intrinsics.fx / length_px, _MAX_TARGET_RANGE_M)
        start = range_m * np.exp(1j * azimuth_rad) - complex(*_compute_capture_position(target_at_origin))
        target = create_random_target(
            np.random.default_rng(target_seed), target_type, float(np.angle(start)), abs(start)
        )
        if all(_is_separated(target, other) for other in targets):
            targets.append(target)
    return tuple(targets)


def _sample_weather(rng: np.random.Generator) -> Weather:
    fog = FogBank(rng.uniform(900, 3000), rng.uniform(-1200, 1200), rng.uniform(250, 600), rng.uniform(200, 1500))
    return Weather(
        sun_yaw_rad=rng.uniform(-math.pi, math.pi) * rng.choice([0.2, 1, 1]),  # a third are backlit
        sun_elevation_rad=_sample_log_uniform(rng, 0.1, 1.2),
        cloud_cover=rng.uniform(0, 1),
        roughness=rng.uniform(0.1, 0.9),
        visibility_m=_sample_log_uniform(rng, *((900, 8000) if rng.random() < 0.15 else (15_000, 80_000))),
        water_bgr=(rng.uniform(0.2, 0.38), rng.uniform(0.18, 0.27), rng.uniform(0.04, 0.17)),
        fog=fog if rng.random() < 0.25 else None,
    )


def _sample_log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def _compute_capture_position(target: Target) -> NDArray:
    return target.motion.compute_state(_CAPTURE_TIME_S).position_m


def _is_separated(first: Target, second: Target) -> bool:
    offset_m = _compute_capture_position(first) - _compute_capture_position(second)
    return bool(np.hypot(*offset_m) > 0.6 * (first.length_m + second.length_m))


def _find_visible_targets(rendering: Rendering) -> Iterator[tuple[Target, NDArray, NDArray, float]]:
    """Yield each visible target, the masks of its unoccluded hull and wake, and the atmospheric transmission."""

    def build_mask(sprite: Sprite | None, min_opacity: float) -> NDArray:
        mask = np.zeros(rendering.scene.shape, bool)
        if sprite:
            mask[sprite.window] = sprite.opacity > min_opacity
        return mask

    hull_masks = [build_mask(rendered.hull, _MIN_HULL_OPACITY) for rendered in rendering.objects]
    for index, rendered in enumerate(rendering.objects):
        hull_mask = hull_masks[index] & ~np.any(hull_masks[index + 1 :], axis=0)
        if hull_mask.sum() >= max(_MIN_HULL_AREA_PX, _MIN_VISIBLE_FRACTION * hull_masks[index].sum()):
            wake_mask = build_mask(rendered.wake, _MIN_WAKE_OPACITY) & ~np.any(hull_masks, axis=0)
            yield rendered.target, hull_mask, wake_mask, rendered.transmission


def _add_annotation(annotations: list[dict], mask: NDArray, **fields: int | None) -> int:
    """Append `mask` as a COCO annotation and return its ID. Supersampling makes the polygons follow pixel edges."""
    x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
    supersampled = np.kron(mask[y : y + height, x : x + width], np.ones((_CONTOUR_SUPERSAMPLING,) * 2, np.uint8))
    contours, _ = cv2.findContours(supersampled, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    simplified_contours = [cv2.approxPolyDP(contour, 2.0, True).reshape(-1, 2) for contour in contours]
    polygons = [
        (np.rint(points / _CONTOUR_SUPERSAMPLING) + np.array([x, y])).astype(int).ravel().tolist()
        for points in simplified_contours
        if len(points) > 2
    ]
    geometry = {"bbox": [x, y, width, height], "area": int(mask.sum()), "iscrowd": 0, "segmentation": polygons}
    annotations.append({"id": len(annotations) + 1, **fields, **geometry})
    return len(annotations)


def _write_coco_file(path: Path, images: list[dict], annotations: list[dict], second_category: str) -> None:
    document = {
        "info": {"description": "Simulated frames, labelled by their renderer."},
        "images": images,
        "annotations": annotations,
        "categories": [{"id": _SHIP_CATEGORY_ID, "name": SHIP}, {"id": _SECOND_CATEGORY_ID, "name": second_category}],
    }
    path.write_text(json.dumps(document, separators=(",", ":")))
