"""Running a graph: workers and jobs, on the wgpu engine or on onnxruntime."""
