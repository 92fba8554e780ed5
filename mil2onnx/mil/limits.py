"""Bounds far above any real model. A source that passes one is refused at once, before it can exhaust the machine."""

MAX_NESTING = 32  # blocks within blocks, pipelines within pipelines, folders in a zip
MAX_STAGES = 1024  # in a compiled pipeline
MAX_RANK = 16  # Core ML stops at 5; palettes add two axes
MAX_DIMENSION = 2**31 - 1  # MIL's shapes are int32
MAX_ELEMENTS = 2**34  # in one tensor
MAX_SETTING_ELEMENTS = 2**20  # in a parameter that is held as Python values, such as split sizes or class labels
MAX_PROGRAM_BYTES = 2**31 - 1  # of MIL text, a protobuf or a metadata file
MAX_ZIP_ENTRIES = 100_000
MAX_UNZIPPED_BYTES = 2**37
# Past ZIP_RATIO_FREE_BYTES, an archive may not expand more than this. Weights shrink by half, MIL text 20 times.
MAX_ZIP_RATIO = 200
ZIP_RATIO_FREE_BYTES = 2**27
MAX_TRANSLATIONS_OF_A_LAYER = 64  # on average: a NeuralNetwork's loop is translated again until its shapes settle
MAX_LOOP_TRIPS = 1_000_000
# Of a classical model. ONNX Runtime loads a tree by recursion, and sparse support vectors are made dense.
MAX_TREE_DEPTH = 10_000
MAX_TABLE_ELEMENTS = 1 << 27
