"""Inference backends: OpenVINO, TensorRT and PyTorch CUDA."""
