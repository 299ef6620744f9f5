from marine_perception.vision.pipeline import Stage
from marine_perception_ros.frame_queue import LatestFrameQueue

STEP_S = 1 / 8
OVERLOAD_STEP_COUNT = 16


def run_overload_sequence(step_count):
    """Queue two frames per step for 2 s and then one. Return the queue and the stages selected at each step."""
    queue = LatestFrameQueue(shed_period_s=0.5)
    selected_stages = []
    for step in range(step_count):
        now_s = step * STEP_S
        for index in range(2 if step < OVERLOAD_STEP_COUNT else 1):
            queue.put_frame((step, index), now_s)
        assert queue.pop_frame() == (step, index)
        selected_stages.append(queue.select_stages_under_load(Stage.ALL, now_s))
    return queue, selected_stages


def test_frame_queue_overload_sheds_scene_but_not_detection():
    queue, selected_stages = run_overload_sequence(OVERLOAD_STEP_COUNT)
    assert queue.get_health(OVERLOAD_STEP_COUNT * STEP_S).cause == "overloaded"
    assert all(Stage.DETECTION in stages and Stage.VISIBILITY in stages for stages in selected_stages)
    assert [Stage.SCENE in stages for stages in selected_stages] == [True, False, False, False] * 4


def test_frame_queue_after_overload_restores_all_stages():
    queue, selected_stages = run_overload_sequence(60)
    assert all(Stage.DETECTION in stages and Stage.VISIBILITY in stages for stages in selected_stages)
    assert selected_stages[-20:] == [Stage.ALL] * 20
    assert queue.dropped_count == OVERLOAD_STEP_COUNT
    assert queue.get_health(59 * STEP_S).cause == "ok"
