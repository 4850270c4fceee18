# The test oracle and the Python linters. TensorFlow needs another protobuf than libonnx does,
# so this is an environment of its own.
name: tf2onnx-cpp-oracle
channels:
  - conda-forge
dependencies:
  - python=3.11
  - tensorflow-cpu=2.19.1
  - tf-keras=2.19.0
  - keras=3.15.1
  - numpy=2.4
  - onnx=1.20.0
  - onnxruntime=1.26.0=*cpu*
  - pytest=9.1
  - pytest-xdist=3.8
  - ruff=0.16
  - mypy=2.3
  - pip
  - parallel
