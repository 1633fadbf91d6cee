"""YOLOv8, YOLO11 and YOLO26, as Ultralytics' package exports them to ONNX, TFLite and ncnn."""
