"""The kinds of Core ML model. `formats.py` says what is done with each."""

import enum


class Kind(enum.IntEnum):
    """The name and number of the field of Apple's `Model` message that holds a model of this kind."""

    pipelineClassifier = 200
    pipelineRegressor = 201
    pipeline = 202
    glmRegressor = 300
    supportVectorRegressor = 301
    treeEnsembleRegressor = 302
    neuralNetworkRegressor = 303
    bayesianProbitRegressor = 304
    glmClassifier = 400
    supportVectorClassifier = 401
    treeEnsembleClassifier = 402
    neuralNetworkClassifier = 403
    kNearestNeighborsClassifier = 404
    neuralNetwork = 500
    itemSimilarityRecommender = 501
    mlProgram = 502
    customModel = 555
    linkedModel = 556
    classConfidenceThresholding = 560
    oneHotEncoder = 600
    imputer = 601
    featureVectorizer = 602
    dictVectorizer = 603
    scaler = 604
    categoricalMapping = 606
    normalizer = 607
    arrayFeatureExtractor = 609
    nonMaximumSuppression = 610
    identity = 900
    textClassifier = 2000
    wordTagger = 2001
    visionFeaturePrint = 2002
    soundAnalysisPreprocessing = 2003
    gazetteer = 2004
    wordEmbedding = 2005
    audioFeaturePrint = 2006
    serializedModel = 3000


KIND_BY_NUMBER = {kind.value: kind for kind in Kind}
PIPELINE_KINDS = (Kind.pipeline, Kind.pipelineClassifier, Kind.pipelineRegressor)


def compiled_kind(coremldata: bytes) -> Kind | None:
    """A compiled model's coremldata.bin starts with the number of its kind."""
    return KIND_BY_NUMBER.get(int.from_bytes(coremldata[:4], "little"))
