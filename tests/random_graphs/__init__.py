"""Seeded random TensorFlow graphs, converted with the optimizer on and off and compared with TensorFlow.

`tools/random_graphs --count 1000` runs many; test_random_graphs.py runs a few. One seed gives one graph and one opset.

builder.py grows a graph step by step, and keeps it valid and well-conditioned. A recipe (ops.py, layers.py,
control_flow.py) adds a step or a few; generate.py chains recipes, and trial.py judges the converter on the result.
"""
