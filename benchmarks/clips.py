"""Score two held-out real clips: a boat that moves left with a wake, and moored boats without one."""

import argparse
from pathlib import Path

import cv2
import numpy as np
from peers import decode_frames

from marine_perception.classes import SHIP
from marine_perception.geometry.boxes import compute_iou
from marine_perception.vision.parameters import VisionParameters
from marine_perception.vision.pipeline import VisionPipeline
from marine_perception.vision.wake_features import compute_shape_moments

RATE_HZ = 25


def process_video(vision, video):
    vision.reset()
    return [vision.process_frame(frame, index / RATE_HZ) for index, frame in enumerate(decode_frames(video))]


def read_true_boxes(mask_directory, frame_count, width, height):
    """Return the hull's box in each frame, interpolated between the masks of every tenth frame."""
    frame_indices = []
    boxes = []
    for path in sorted(mask_directory.glob("*.png")):
        mask = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
        x, y, box_width, box_height = cv2.boundingRect(mask)
        frame_indices.append(int(path.stem))
        boxes.append(
            np.array([x, y, x + box_width, y + box_height]) * ([width / mask.shape[1], height / mask.shape[0]] * 2)
        )
    return np.stack([np.interp(range(frame_count), frame_indices, side) for side in np.transpose(boxes)], axis=1)


def score_frame(result, true_box):
    """Return whether the boat is detected at an IoU of 0.5, and whether a wake associated with it is astern."""
    for index, detection in enumerate(result.detections):
        x, y, width, height = detection.box
        if (
            detection.label == SHIP
            and compute_iou(np.array([[x, y, x + width, y + height]]), true_box[None])[0, 0] >= 0.5
        ):
            centroids_x = [
                compute_shape_moments(wake.polygons).centroid[0] for wake in result.wakes if wake.ship == index
            ]
            return True, any(centroid_x > x + width / 2 for centroid_x in centroids_x)
    return False, False


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", type=Path, help="the directory of clips")
    parser.add_argument("--profile", default="fast")
    parser.add_argument("--models", default="", help="a models directory, instead of the bundled weights")
    arguments = parser.parse_args()
    vision = VisionPipeline(VisionParameters(profile=arguments.profile, models_directory=arguments.models))
    moving = process_video(vision, arguments.clips / "boat_with_wake_1080p.mp4")
    true_boxes = read_true_boxes(
        arguments.clips / "boat_with_wake_hull_masks", len(moving), moving[0].width, moving[0].height
    )
    boat_recall, wake_recall = np.mean(
        [score_frame(result, box) for result, box in zip(moving, true_boxes, strict=True)], axis=0
    )
    moored = process_video(vision, arguments.clips / "moored_boats_from_water.mp4")
    print(f"{vision.backends}, at a score of {vision.parameters.min_score}")
    print(f"Boat detected in {boat_recall:.0%} of {len(moving)} frames, wake astern in {wake_recall:.0%}.")
    print(f"Wake detected in {np.mean([bool(result.wakes) for result in moored]):.0%} of {len(moored)} moored frames.")


if __name__ == "__main__":
    main()
