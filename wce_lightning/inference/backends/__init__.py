"""What runs a model for the predictor: PyTorch for checkpoints, and ONNX Runtime for exports."""
