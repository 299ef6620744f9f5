"""Writes the result directory of an offline run."""

import json
import re
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path

import cv2

from marine_perception.config import DEFAULT_CAMERA, Config
from marine_perception.files import write_atomically
from marine_perception.fusion.results import Picture, Track
from marine_perception.io.events import Frame, get_event_time
from marine_perception.io.ordering import ReorderBuffer
from marine_perception.io.summary import Summary
from marine_perception.io.writers.geojson import GeoJsonWriter
from marine_perception.io.writers.jsonl import build_coverage_row, build_frame_row, format_json_line, format_track_line
from marine_perception.io.writers.line_file import LineFile
from marine_perception.io.writers.ttm_encoder import TtmEncoder
from marine_perception.navigation.nmea import MAX_AIS_DELAY_S
from marine_perception.vision.results import FrameResult

_MAX_FILENAME_PART_LENGTH = 80


class ResultWriter:
    """Distributes frame and fusion results to the result files. Use it from one thread at a time."""

    def __init__(self, output_directory: Path, config: Config, cameras: Sequence[str], pictures: bool) -> None:
        """Create the files that `config.outputs` selects and, if `pictures`, the videos of `cameras` and the report."""
        self.output_directory = output_directory
        self._config = config
        self._frame_count = 0
        self._track_ids: set[int] = set()
        self._image_track_ids: set[tuple[str | None, int]] = set()  # with the camera's name
        output_directory.mkdir(parents=True, exist_ok=True)
        self._exit_stack = ExitStack()
        self._frames_file = self._open_file("frames.jsonl")
        self._tracks_file = self._open_file("tracks.jsonl")
        self._coverage_file = self._open_file("coverage.jsonl")
        # An AIS report's row has the time of its position fix, which is earlier than its arrival.
        self._track_buffer: ReorderBuffer[Track] = ReorderBuffer(MAX_AIS_DELAY_S + 2 * config.outputs.track_period_s)
        self._last_row_stamp = 0.0
        self._ids_at_last_row_stamp: set[int] = set()
        self._exit_stack.callback(lambda: self._write_tracks(self._track_buffer.drain()))
        self._geojson_writer = GeoJsonWriter(output_directory / "tracks.geojson")
        self._exit_stack.callback(self._geojson_writer.close)
        self._ttm_encoder = TtmEncoder(config.nmea_out) if config.outputs.nmea else None
        if ttm_encoder := self._ttm_encoder:
            self._nmea_file = self._open_file("targets.nmea")
            self._exit_stack.callback(lambda: self._write_sentences(ttm_encoder.report_all_lost()))
        # These two are imported on demand, because their imports are slow.
        self._bag_writer = None
        if config.outputs.bag:
            from marine_perception.io.writers.result_bag import ResultBagWriter

            self._bag_writer = ResultBagWriter(output_directory / "results", config.ins.base_frame)
            self._exit_stack.callback(self._bag_writer.close)
        self._visualization_writer = None
        if pictures:
            from marine_perception.visualization.writer import VisualizationWriter

            self._visualization_writer = VisualizationWriter(output_directory, cameras)

    @property
    def track_count(self) -> int:
        """The number of distinct track IDs so far."""
        return len(self._track_ids)

    @property
    def object_count(self) -> int:
        """The number of distinct image track IDs so far, summed over the cameras."""
        return len(self._image_track_ids)

    def add_frame(self, frame: Frame, frame_result: FrameResult, fusion_result: Picture | None) -> None:
        """Write a frame's results, and the tracks that it updated. `fusion_result` is None for a single image."""
        is_single_image = frame.camera is None
        needs_mask = is_single_image or self._config.outputs.scene_masks
        scene_path = self._write_scene_mask(frame, frame_result) if needs_mask else None
        self._frames_file.write(format_json_line(build_frame_row(frame, frame_result, scene_path)))
        self._frame_count += 1
        self._image_track_ids.update(
            (frame.camera, detection.track_id) for detection in frame_result.detections or () if detection.track_id
        )
        if fusion_result:
            self.add_tracks(
                track
                for track in fusion_result.tracks
                if track.sighting and (track.sighting.camera, track.sighting.stamp) == (frame.camera, frame.stamp)
            )
            self._write_optional_outputs(fusion_result)
        if self._bag_writer:
            self._bag_writer.add_frame_result(frame.camera or DEFAULT_CAMERA, frame_result, get_event_time(frame))
        if self._visualization_writer:
            name = frame.camera or frame.source
            self._visualization_writer.add_frame(name, frame.image, frame_result, fusion_result, is_single_image)

    def add_periodic_result(self, fusion_result: Picture) -> None:
        """Write the fusion result of one `outputs.track_period_s`."""
        self.add_tracks(fusion_result.tracks)
        self._coverage_file.write(format_json_line(build_coverage_row(fusion_result)))
        self._geojson_writer.add_result(fusion_result)
        self._write_optional_outputs(fusion_result)

    def add_tracks(self, tracks: Iterable[Track]) -> None:
        """Queue a row of tracks.jsonl for each track, unless it is too old to be sorted into time order."""
        released_tracks = []
        for track in tracks:
            self._track_ids.add(track.id)
            if track.stamp >= self._track_buffer.released_s:
                released_tracks += self._track_buffer.push(track.stamp, track)
        self._write_tracks(released_tracks)

    def close(self, summary: Summary) -> None:
        """Finish all files, and write the report and summary.json from `summary`."""
        with self._exit_stack:
            if self._visualization_writer:
                from marine_perception.visualization.report import RunMetadata

                timings = {stage: (seconds, summary.frames or 1) for stage, seconds in summary.timings_s.items()}
                details = {"profile": self._config.vision.profile, **summary.backends} if summary.frames else {}
                self._visualization_writer.close(
                    RunMetadata(", ".join(summary.inputs), summary.notes, timings, details)
                )
        summary_json = json.dumps(asdict(summary), indent=1, default=str)
        write_atomically(self.output_directory / "summary.json", summary_json.encode())

    def _write_optional_outputs(self, fusion_result: Picture) -> None:
        if self._ttm_encoder:
            self._write_sentences(self._ttm_encoder.update(fusion_result))
        if self._bag_writer:
            self._bag_writer.add_fusion_result(fusion_result)
        if self._visualization_writer:
            self._visualization_writer.add_fusion_result(fusion_result)

    def _open_file(self, filename: str) -> LineFile:
        file = LineFile(self.output_directory / filename)
        self._exit_stack.callback(file.close)
        return file

    def _write_tracks(self, tracks: Iterable[Track]) -> None:
        lines = []
        for track in tracks:
            if track.stamp != self._last_row_stamp:
                self._last_row_stamp = track.stamp
                self._ids_at_last_row_stamp = set()
            if track.id not in self._ids_at_last_row_stamp:  # a report's stamp can equal a periodic result's
                self._ids_at_last_row_stamp.add(track.id)
                lines.append(format_track_line(track))
        self._tracks_file.write("".join(lines))

    def _write_sentences(self, sentences: list[str]) -> None:
        self._nmea_file.write("".join(f"{sentence}\r\n" for sentence in sentences))

    def _write_scene_mask(self, frame: Frame, frame_result: FrameResult) -> str | None:
        """Write the mask as a PNG file, and return its path relative to the output directory."""
        if frame_result.scene is None:
            return None
        relative_path = f"scene/{self._frame_count:06d}_{sanitize_filename(Path(frame.source).stem)}.png"
        (self.output_directory / "scene").mkdir(exist_ok=True)
        (self.output_directory / relative_path).write_bytes(cv2.imencode(".png", frame_result.scene)[1].tobytes())
        return relative_path


def sanitize_filename(text: str) -> str:
    """Return a topic, camera or file name reduced to the characters that are valid in a file name on any system."""
    return re.sub(r"[^A-Za-z0-9._-]+", "_", text).strip("._")[:_MAX_FILENAME_PART_LENGTH] or "unnamed"
