"""ONNX operators, each lowered to lazy values by one function."""
