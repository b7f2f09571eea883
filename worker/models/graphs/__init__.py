"""ONNX graphs, built from checkpoints without PyTorch. Only a cold cache imports this, and with it `onnx`."""
