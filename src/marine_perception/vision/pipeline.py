"""The vision pipeline of both profiles: it turns a frame into a `FrameResult`."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from marine_perception.classes import BUOY, UNLABELED, WAKE
from marine_perception.errors import InputError
from marine_perception.inference.backends.base import Outputs
from marine_perception.inference.backends.yolo_onnx import YoloOnnx
from marine_perception.inference.model import Model
from marine_perception.inference.preprocessing import NetworkInput
from marine_perception.inference.self_test import create_test_image
from marine_perception.vision.contours import extract_instance_polygons
from marine_perception.vision.dehaze import dehaze_image
from marine_perception.vision.detection import DetectionArray, decode_detections, match_hulls
from marine_perception.vision.ego_mask import EgoMask, EgoMaskFile
from marine_perception.vision.frame_validation import validate_frame
from marine_perception.vision.horizon import estimate_shoreline, estimate_visible_horizon, estimate_water_boundary
from marine_perception.vision.horizon_roi import (
    HorizonRoi,
    compute_roi_scale,
    extract_roi,
    is_same_center_line,
    merge_detections,
)
from marine_perception.vision.image_tracker import MIN_TRACKED_SCORE
from marine_perception.vision.parameters import DYNAMIC_PARAMETERS, VisionParameters
from marine_perception.vision.prefetch import InferencePrefetcher, clone_stream_models
from marine_perception.vision.rescoring import downweight_buoys_off_water, downweight_nested_boxes
from marine_perception.vision.results import Detection, FrameResult, Horizon, Visibility, VisibilityCondition, Wake
from marine_perception.vision.segmentation import compute_scene_mask, get_scene_values
from marine_perception.vision.stage_models import load_models, run_networks
from marine_perception.vision.stages import OUTPUTS, Stage
from marine_perception.vision.video_state import VideoState
from marine_perception.vision.visibility import VisibilityClassifier
from marine_perception.vision.wake_segmentation import extract_foam_wakes
from marine_perception.vision.wakes import MAX_WAKES, build_wakes

__all__ = ["Stage", "VisionPipeline"]

SCENE_DOWNSCALE = 2  # of the default scene mask, relative to the network input

CenterLine = Horizon | NDArray[np.float64]  # source rows at evenly spaced columns
RoiDetections = tuple[HorizonRoi, DetectionArray] | None


class VisionPipeline:
    """Process one camera's frames, from one thread at a time. The constructor loads and self-tests the networks."""

    def __init__(self, parameters: VisionParameters | None = None, stages: Stage = Stage.ALL) -> None:
        self.parameters = settings = parameters or VisionParameters()
        self.stages = stages
        self._ego_mask_file = EgoMaskFile(settings.own_hull_mask) if settings.own_hull_mask else None
        self._video = VideoState(settings.image_tracker)
        self._ego_mask: EgoMask | None = None  # of the current frame
        self._onnx_detector: YoloOnnx | None = None
        if settings.detector_onnx and Stage.DETECTION in stages:
            self._onnx_detector = YoloOnnx(settings.detector_onnx, settings.detector_labels, settings.threads)
        self.models = load_models(settings, stages)
        self._visibility_classifier = VisibilityClassifier(settings.visibility)
        self._water_boundary: Horizon | None = None
        self._shoreline: CenterLine | None = None
        # A network this small uses a second core poorly, so on a CPU the band is searched beside the frame.
        on_cpu = all(model.backend.name == "openvino" for model in self.models.values())
        self._uses_all_cores = on_cpu and not settings.threads and self._onnx_detector is None
        self._band_thread = ThreadPoolExecutor(1, "band") if self._uses_all_cores else None
        self._prefetcher: InferencePrefetcher | None = None

    @property
    def backends(self) -> dict[str, str]:
        """The backend that runs each network, such as {"lookout": "openvino int8"}."""
        onnx_backends = {self.parameters.detector_onnx: self._onnx_detector.description} if self._onnx_detector else {}
        return onnx_backends | {model.manifest.network: model.description for model in self.models.values()}

    @property
    def fallbacks(self) -> tuple[str, ...]:
        """The reasons why a faster backend that is installed is not in use."""
        return tuple(dict.fromkeys(reason for model in self.models.values() for reason in model.fallbacks))

    @property
    def scene_values(self) -> dict[str, int]:
        """The value that each class has in a scene mask."""
        return get_scene_values(self.models[Stage.SCENE].manifest.scene_classes) if Stage.SCENE in self.models else {}

    @property
    def _min_candidate_score(self) -> float:
        """Weak detections continue tracks and confirm the horizon band's, so `min_score` is applied last."""
        return min(self.parameters.min_score, MIN_TRACKED_SCORE)

    def update_parameters(self, parameters: VisionParameters) -> None:
        """Apply new values of DYNAMIC_PARAMETERS between frames. Raise InputError if another parameter differs."""
        changed_static_names = [
            name
            for name, value in parameters
            if name not in DYNAMIC_PARAMETERS and value != getattr(self.parameters, name)
        ]
        if changed_static_names:
            raise InputError(f"vision: {', '.join(changed_static_names)} cannot change while it runs")
        self.parameters = parameters
        self._visibility_classifier.parameters = parameters.visibility
        self._video.tracker.parameters = parameters.image_tracker

    def reset(self) -> None:
        """Discard the state from earlier frames. Call it between unrelated images and after a backward time jump."""
        self._visibility_classifier.reset()
        self._video.reset()
        self._water_boundary = None
        self._shoreline = None

    def warm_up(self, width: int, height: int) -> None:
        """Compile the networks for frames of this size, so that the first frame is not slower than the others."""
        if self._ego_mask_file:  # the frames must have its aspect ratio
            height = round(width / self._ego_mask_file.aspect_ratio)
        self.process_frame(
            NetworkInput(create_test_image().source, width, height).resized, 0.0, (height / 2, height / 2)
        )
        self.reset()

    def prefetch_frame(self, image: NDArray[np.uint8]) -> None:
        """Start inference on an array that `process_frame` will receive, unchanged, one or two calls from now.

        On a CPU it gives the same results at a higher frame rate, but slows any frame that is not prefetched.
        """
        if not self._uses_all_cores or Stage.VISIBILITY in self.models:  # a dehazed frame is not known in advance
            return
        if self._prefetcher is None:
            self._prefetcher = InferencePrefetcher(self.models)
            self.models = clone_stream_models(self.models)
            self._band_thread = None
        self._prefetcher.submit_frame(
            NetworkInput.from_longer_side(validate_frame(image), self.parameters.input_size_px)
        )

    def dehaze_frame(
        self, image: NDArray[np.uint8], stamp: float, horizon: Horizon | None = None
    ) -> tuple[NDArray[np.uint8], Visibility]:
        """Run only the visibility stage. Return the frame, dehazed if `vision.dehaze` applies, and its visibility."""
        visibility = self._visibility_classifier.update(validate_frame(image), stamp, horizon)
        dehazer = self.models.get(Stage.VISIBILITY)
        if dehazer is None or (
            self.parameters.dehaze != "always" and visibility.condition is not VisibilityCondition.HAZY
        ):
            return image, visibility
        dehazed = dehaze_image(
            image, lambda small: dehazer.run(NetworkInput.from_scale(small))["image"].transpose(2, 0, 1)
        )
        return dehazed, replace(visibility, dehazed=True)

    def process_frame(
        self,
        image: NDArray[np.uint8],
        stamp: float,
        horizon: Horizon | None = None,
        *,
        requested_stages: Stage = Stage.ALL,
        full_size_scene: bool = False,
        is_still: bool = False,
    ) -> FrameResult:
        """Process one BGR frame. `horizon` is predicted from attitude; stages not in `requested_stages` give None.

        A still is not tracked and gets no automatic ego mask.
        """
        requested_stages &= self.stages
        height, width = validate_frame(image).shape[:2]
        if horizon is not None and not np.isfinite(horizon).all():
            horizon = None
        visibility = scene = visible_horizon = detections = wakes = candidates = roi_detections = None
        if Stage.VISIBILITY in requested_stages:
            image, visibility = self.dehaze_frame(image, stamp, horizon)
        prefetched = self._prefetcher.pop_frame(image) if self._prefetcher else None
        frame = prefetched[0] if prefetched else NetworkInput.from_longer_side(image, self.parameters.input_size_px)
        self._ego_mask = self._ego_mask_file.get_mask(width, height) if self._ego_mask_file else None
        is_tracked = self.parameters.image_tracker.enabled and not is_still
        min_score = self.parameters.min_score
        # Without attitude, the water's edge is expected where the last frame had it.
        expected = (horizon or self._shoreline) if Stage.DETECTION in requested_stages else None
        band_search = self._begin_band(frame, expected)
        outputs = prefetched[1].result() if prefetched else run_networks(self.models, frame, requested_stages)
        if Stage.SCENE in requested_stages:
            scene, visible_horizon = self._read_scene(outputs[Stage.SCENE]["scene"], frame, full_size_scene)
        if not is_still and requested_stages & ~Stage.VISIBILITY:
            self._update_video_state(frame, stamp, horizon, visible_horizon, scene)
        if Stage.DETECTION in requested_stages:
            if not self._is_same_band(frame, expected, horizon or self._shoreline):
                band_search = self._begin_band(frame, self._shoreline)
            roi_detections = band_search()
            candidates = self._detect(outputs.get(Stage.DETECTION), frame, roi_detections, scene)
            if is_tracked:
                candidates, detections = self._video.track_detections(candidates, min_score)
            else:
                candidates = candidates[candidates.scores >= min_score]
                detections = _to_detections(candidates)
        if Stage.WAKES in requested_stages:
            detections, wakes = self._extract_hulls_and_wakes(outputs[Stage.WAKES], frame, candidates, detections)
        scale = min(1 / float((roi_detections[0].view if roi_detections else frame).to_source[0]), 1.0)
        ego_polygons = self._ego_mask.polygons if self._ego_mask else ()
        result = FrameResult(
            stamp, width, height, visibility, detections, wakes, scene, visible_horizon, scale, ego_polygons
        )
        return replace(result, background_flow=self._video.background_flow) if is_tracked else result

    def _update_video_state(
        self,
        frame: NetworkInput,
        stamp: float,
        predicted_horizon: Horizon | None,
        visible_horizon: Horizon | None,
        scene: NDArray[np.uint8] | None,
    ) -> None:
        """Estimate the camera's motion and the ego mask, and clear a learned mask's pixels in `scene`."""
        user_mask = self._ego_mask
        if not self.parameters.image_tracker.enabled and (user_mask or not self.parameters.automatic_ego_mask):
            return
        self._ego_mask = self._video.begin_frame(
            frame,
            stamp,
            predicted_horizon=predicted_horizon,
            visible_horizon=visible_horizon,
            water_boundary=self._water_boundary,
            scene=scene,
            user_mask=user_mask,
            learn_ego_mask=self.parameters.automatic_ego_mask,
        )
        if scene is not None and self._ego_mask and not user_mask:
            scene[self._ego_mask.resize(scene.shape)] = UNLABELED

    def _read_scene(
        self, logits: NDArray[np.float32], frame: NetworkInput, full_size: bool
    ) -> tuple[NDArray[np.uint8], Horizon | None]:
        height, width = frame.source.shape[:2]
        values = list(self.scene_values.values())
        sizes = [
            (-(-frame.width // SCENE_DOWNSCALE), -(-frame.height // SCENE_DOWNSCALE)),
            *[(width, height)] * full_size,
        ]
        masks = [compute_scene_mask(logits, values, frame, size) for size in sizes]
        if self._ego_mask:
            for mask in masks:
                mask[self._ego_mask.resize(mask.shape)] = UNLABELED
        self._water_boundary = estimate_water_boundary(masks[0], height)
        self._shoreline = estimate_shoreline(masks[0], self._water_boundary, height) if self._water_boundary else None
        return masks[-1], estimate_visible_horizon(masks[0], frame.source)

    def _begin_band(self, frame: NetworkInput, line: CenterLine | None) -> Callable[[], RoiDetections]:
        """Start searching the horizon band along `line`. Return a function that waits for the result."""
        accepts_band = self._onnx_detector is None or self._onnx_detector.takes_any_size
        if line is None or not self.parameters.horizon_band or not accepts_band:
            return lambda: None
        search = partial(self._search_band, frame, line)
        return self._band_thread.submit(search).result if self._band_thread else search

    def _search_band(self, frame: NetworkInput, line: CenterLine) -> RoiDetections:
        roi = extract_roi(frame, line, self.parameters.band_height_px, self.parameters.band_max_width_px)
        if roi is None:
            return None
        return roi, roi.to_frame(self._find_objects(roi.view)).clip_to_frame(*frame.source.shape[1::-1])

    def _is_same_band(self, frame: NetworkInput, expected: CenterLine | None, line: CenterLine | None) -> bool:
        if expected is None or line is None:
            return expected is line
        row_count = self.parameters.band_height_px / compute_roi_scale(frame, self.parameters.band_max_width_px)
        return is_same_center_line(expected, line, row_count)

    def _detect(
        self,
        outputs: Outputs | None,
        frame: NetworkInput,
        roi_detections: RoiDetections,
        scene: NDArray[np.uint8] | None,
    ) -> DetectionArray:
        """Return the ships and buoys from the whole frame and from the horizon band."""
        settings = self.parameters
        # Own ship is removed first, so that its box cannot absorb a boat that is seen through its rails.
        candidates = self._remove_own_ship(self._find_objects(frame, outputs))
        if roi_detections:
            roi, roi_candidates = roi_detections
            candidates = merge_detections(candidates, self._remove_own_ship(roi_candidates), roi, frame, scene)
        candidates = downweight_nested_boxes(candidates[: settings.max_detections])
        if scene is not None:
            candidates = downweight_buoys_off_water(candidates, scene, frame.source.shape[1])
        return candidates[candidates.scores >= self._min_candidate_score]

    def _extract_hulls_and_wakes(
        self,
        masks: Outputs,
        frame: NetworkInput,
        candidates: DetectionArray | None,
        detections: tuple[Detection, ...] | None,
    ) -> tuple[tuple[Detection, ...], tuple[Wake, ...] | None]:
        """Add the matching hull polygons to `detections` and extract wakes. Without `candidates`, use the hulls."""
        settings = self.parameters
        model = self.models[Stage.WAKES]
        instances = self._remove_own_ship(self._decode(model, masks, frame, settings.min_score))
        hulls = instances[(instances.labels != WAKE) & (instances.labels != BUOY)][: settings.max_detections]
        if candidates is None or detections is None:
            candidates, detections = hulls, _to_detections(hulls)
        detections = tuple(
            replace(detection, polygons=extract_instance_polygons(masks, hulls, hull, frame))
            if hull >= 0
            else detection
            for detection, hull in zip(detections, match_hulls(candidates, hulls), strict=True)
        )
        if WAKE not in model.manifest.object_classes:
            return detections, None
        if "foam" in masks:
            scored = extract_foam_wakes(masks["foam"][..., 0], candidates, frame, settings.min_score, self._ego_mask)
        else:
            wake_instances = instances[instances.labels == WAKE][:MAX_WAKES]
            scored = (
                (score, extract_instance_polygons(masks, wake_instances, n, frame))
                for n, score in enumerate(wake_instances.scores.tolist())
            )
        return detections, build_wakes([(score, outline) for score, outline in scored if outline], detections)

    def _find_objects(self, view: NetworkInput, outputs: Outputs | None = None) -> DetectionArray:
        if detector := self._onnx_detector:
            return decode_detections(
                detector.run(view), view, detector.classes, self._min_candidate_score, suppress=True
            )
        model = self.models[Stage.DETECTION]
        candidates = self._decode(
            model, outputs or model.run(view, OUTPUTS[Stage.DETECTION]), view, self._min_candidate_score
        )
        return candidates[candidates.labels != WAKE]

    def _decode(self, model: Model, outputs: Outputs, view: NetworkInput, min_score: float) -> DetectionArray:
        manifest = model.manifest
        return decode_detections(outputs, view, manifest.object_classes, min_score, manifest.needs_suppression)

    def _remove_own_ship(self, candidates: DetectionArray) -> DetectionArray:
        return candidates[~self._ego_mask.find_own_ship(candidates.boxes)] if self._ego_mask else candidates


def _to_detections(candidates: DetectionArray) -> tuple[Detection, ...]:
    return tuple(Detection(*candidates.get_fields(index)) for index in range(len(candidates)))
