"""A model as ONNX, as scikit-learn's classes, or in LIBSVM's format."""
