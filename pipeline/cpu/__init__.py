"""The stages around the network in NumPy and OpenCV. Each is also the oracle for its shader."""
