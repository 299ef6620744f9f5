import numpy as np
import pytest

from marine_perception.errors import InputError
from marine_perception.vision.parameters import VisionParameters
from marine_perception.vision.pipeline import Stage, VisionPipeline

onnx = pytest.importorskip("onnx")


def write_detector(path, rows, shape=(1, 3, 320, 320)):
    """Write an ONNX file whose output is always `rows`, and return its path."""
    helper = onnx.helper
    nodes = [
        helper.make_node("ReduceMin", ["images"], ["minimum"], keepdims=0),
        helper.make_node("Min", ["minimum", "zero"], ["input_dependent_zero"]),
        helper.make_node("Add", ["rows", "input_dependent_zero"], ["output0"]),
    ]
    constants = [
        onnx.numpy_helper.from_array(np.float32(rows[None]), "rows"),
        onnx.numpy_helper.from_array(np.float32(0), "zero"),
    ]
    inputs = [helper.make_tensor_value_info("images", onnx.TensorProto.FLOAT, shape)]
    outputs = [helper.make_tensor_value_info("output0", onnx.TensorProto.FLOAT, None)]
    graph = helper.make_graph(nodes, "detector", inputs, outputs, constants)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)]), path)
    return str(path)


def pad_rows(rows, row_count):
    return np.vstack([rows, np.zeros((row_count - len(rows), len(rows[0])))])


# A person (class 0), and a boat (class 2) at 100, 60 to 140, 80, predicted twice.
LAYOUTS = {
    "v8": pad_rows([[20, 20, 9, 9, 0.9, 0, 0], [120, 70, 40, 20, 0, 0, 0.8], [120, 70, 40, 20, 0, 0, 0.5]], 2100).T,
    "v5": pad_rows(
        [[20, 20, 9, 9, 1, 0.9, 0, 0], [120, 70, 40, 20, 0.8, 0, 0, 1], [120, 70, 40, 20, 0.5, 0, 0, 1]], 6300
    ),
    "end to end": pad_rows([[15, 15, 25, 25, 0.9, 0], [100, 60, 140, 80, 0.8, 2]], 300),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_yolo_onnx_each_layout_returns_selected_class_in_source_pixels(tmp_path, layout):
    path = write_detector(tmp_path / "yolo.onnx", LAYOUTS[layout])
    vision = VisionPipeline(VisionParameters(detector_onnx=path, detector_labels="2=ship"), Stage.DETECTION)
    (detection,) = vision.process_frame(np.zeros((1080, 1920, 3), np.uint8), 0.0, (400, 400)).detections
    assert (detection.label, detection.score) == ("ship", pytest.approx(0.8))
    assert detection.box == pytest.approx((600, 360, 240, 120), abs=0.01)


@pytest.mark.parametrize(
    ("rows", "shape", "labels", "expected_message"),
    [
        (LAYOUTS["v8"], (1, 3, 320, 320), "8=ship", "has 3 classes, but detector_labels has index 8"),
        (LAYOUTS["v8"], (1, 320, 320, 3), "0=ship", r"takes one \[1, 3, H, W\] input"),
        (np.zeros(1000), (1, 3, 224, 224), "0=ship", "matches no YOLO layout"),
        (LAYOUTS["v8"] * np.nan, (1, 3, 320, 320), "0=ship", "not finite"),
    ],
)
def test_yolo_onnx_invalid_model_raises_at_start_up(tmp_path, rows, shape, labels, expected_message):
    path = write_detector(tmp_path / "yolo.onnx", rows, shape)
    with pytest.raises(InputError, match=expected_message):
        VisionPipeline(VisionParameters(detector_onnx=path, detector_labels=labels), Stage.DETECTION)
