"""Activation functions."""

from ..schema import Family, choice, integer, number, operand
from ..traits import ALONG_AXIS, APPROXIMATED, ELEMENTWISE, EXACT, EXPONENTIAL, JUMPS, NONE, PICKS, ROUNDED

op = Family("activation")

op("relu relu6", ["x"], ELEMENTWISE | PICKS, EXACT)
op("sigmoid silu softplus", ["x"], ELEMENTWISE, APPROXIMATED)
op("softsign", ["x"], ELEMENTWISE, ROUNDED)
op("clamped_relu", ["x", number("alpha"), number("beta")], ELEMENTWISE, ROUNDED)
op("elu", ["x", number("alpha", 1.0)], ELEMENTWISE, APPROXIMATED)
op("gelu", ["x", choice("mode", "EXACT TANH_APPROXIMATION SIGMOID_APPROXIMATION", "EXACT")], ELEMENTWISE, APPROXIMATED)
op("leaky_relu", ["x", number("alpha", 0.01)], ELEMENTWISE, ROUNDED)
op("linear_activation", ["x", number("alpha"), number("beta", 0.0)], ELEMENTWISE, ROUNDED)
op("scaled_tanh", ["x", number("alpha", 1.0), number("beta", 1.0)], ELEMENTWISE, APPROXIMATED)
op("sigmoid_hard", ["x", number("alpha", 0.2), number("beta", 0.5)], ELEMENTWISE, APPROXIMATED)
op("thresholded_relu", ["x", number("alpha", 1.0)], ELEMENTWISE | JUMPS, EXACT)
op("softmax", ["x", integer("axis", -1)], ALONG_AXIS, EXPONENTIAL)

# Not elementwise: their parameters run along the channels, which is not how operands broadcast.
op("prelu", ["x", operand("alpha")], NONE, ROUNDED)
op("softplus_parametric", ["x", operand("alpha"), operand("beta")], NONE, APPROXIMATED)
