"""Full-size models with TensorFlow's recorded outputs, and the benchmark that runs on them."""
