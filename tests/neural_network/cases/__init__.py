"""A case for every kind of layer. No expected value comes from this project's engines.

They are NumPy's own functions, the examples in Apple's specification, its formulas worked by hand or in NumPy, or were
recorded from PyTorch 2.13.
"""

from . import control, elementwise, moves, recurrent, tensors, windows

CASES = [case for family in (control, elementwise, moves, recurrent, tensors, windows) for case in family.cases()]
