# The ONNX Runtime that `verify` loads in a build from source: that of tests/environment.yml, without TensorFlow.
# conda-forge has this version for the CPU only as a Python package.
channels:
  - conda-forge
dependencies:
  - python=3.11
  - numpy=2.4
  - onnxruntime=1.26.0=*cpu*
