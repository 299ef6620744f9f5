"""Export of a trained network to a model directory: ONNX, INT8 and the model card."""
