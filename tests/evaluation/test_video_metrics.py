import pytest

from marine_perception.evaluation.video_metrics import compute_average_precision, read_mot_truth, select_tracked_ships
from marine_perception.vision.results import Detection

FIRST_BOX, SECOND_BOX, IGNORED_BOX, EMPTY_BOX = ((x, 0, 10, 10) for x in (0, 20, 40, 90))


@pytest.fixture
def truths(tmp_path):
    path = tmp_path / "gt.txt"
    path.write_text("1,1,0,0,10,10,1,1,1\n1,2,20,0,10,10,1,1,1\n1,3,35,0,40,40,0,11,1\n")
    return read_mot_truth(path, frame_count=1)


@pytest.mark.parametrize(
    ("boxes", "expected"),
    [
        ([], 0),
        ([FIRST_BOX], 0.5),
        ([IGNORED_BOX, FIRST_BOX, SECOND_BOX], 1),
        ([FIRST_BOX, EMPTY_BOX, SECOND_BOX], (1 + 2 / 3) / 2),
        ([FIRST_BOX, FIRST_BOX, SECOND_BOX], (1 + 2 / 3) / 2),
    ],
    ids=["none", "miss", "ignore_region", "false_positive", "duplicate"],
)
def test_average_precision_matches_analytic_value(truths, boxes, expected):
    detections = [Detection("ship", 0.9 - 0.1 * rank, box) for rank, box in enumerate(boxes)]
    assert compute_average_precision([detections], truths) == pytest.approx(expected)


def test_select_tracked_ships_drops_unconfirmed_ignored_and_buoys(truths):
    detections = [
        Detection("ship", 0.9, FIRST_BOX, track_id=1),
        Detection("ship", 0.9, SECOND_BOX),
        Detection("ship", 0.9, IGNORED_BOX, track_id=2),
        Detection("buoy", 0.9, SECOND_BOX, track_id=3),
        Detection("ship", 0.9, EMPTY_BOX, track_id=4),
    ]
    track_ids, overlaps = select_tracked_ships(detections, truths[0])
    assert track_ids == [1, 4]
    assert overlaps.tolist() == [[1, 0], [0, 0]]
