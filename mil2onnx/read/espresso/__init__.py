"""A compiled NeuralNetwork, in the files of Apple's Espresso engine.

Each layer is turned back into the layers of its source, which the NeuralNetwork reader then translates. The format is
undocumented: docs/compiled.md says what is proved of it.
"""

from dataclasses import replace

from ...mil.ir import Program
from .. import messages
from ..containers.model_files import ModelFiles
from ..context import Context
from ..metadata.description import ModelDescription
from ..neural_network import read_network
from . import elementwise, moving, weighted, windows  # noqa: F401 - they fill the table of layer types
from .blobs import Blobs
from .graph import NET, read_graph
from .layer import Decompiler
from .scaler import read_preprocessing
from .shapes import hold_to_shape_file

__all__ = ["NET", "read_espresso"]


def read_espresso(description: ModelDescription, model_files: ModelFiles, context: Context) -> Program:
    """`context.where` names the folder."""
    graph = read_graph(model_files, context)
    network = messages.empty("Network")
    network.preprocessing.extend(read_preprocessing(description.main, graph, model_files, context))
    for name, feature in description.main.inputs.items():
        if graph.rank(name) == len(feature.default_shape or ()):
            setattr(network, "imageInputShapeMapping" if feature.image else "arrayInputShapeMapping", 1)

    blobs = Blobs(context, graph.storage)
    decompiler = Decompiler(graph, blobs, network, {*description.main.inputs, *description.main.outputs})
    decompiler.run()
    context = replace(context, where=graph.where, mapped=blobs.mapped)
    program = read_network(network, description, context)
    if not hold_to_shape_file(network, description, context, graph):
        decompiler.unproven.append("sizes that the shape file does not confirm")
    program.format = "compiled NeuralNetwork"
    program.unproven = list(dict.fromkeys(decompiler.unproven))
    return program
