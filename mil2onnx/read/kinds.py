"""The kinds of Core ML model, and what to do about those that are not ML Programs."""

from ..errors import UnsupportedError

PIPELINES, PROGRAM, SUPPRESSION = (200, 201, 202), 502, 610

# By field number in a Model, which is also how a compiled model's coremldata.bin starts.
KINDS = {
    **{200: "pipelineClassifier", 201: "pipelineRegressor", 202: "pipeline", 300: "glmRegressor"},
    **{301: "supportVectorRegressor", 302: "treeEnsembleRegressor", 303: "neuralNetworkRegressor"},
    **{304: "bayesianProbitRegressor", 400: "glmClassifier", 401: "supportVectorClassifier"},
    **{402: "treeEnsembleClassifier", 403: "neuralNetworkClassifier", 404: "kNearestNeighborsClassifier"},
    **{500: "neuralNetwork", 501: "itemSimilarityRecommender", 502: "mlProgram", 555: "customModel"},
    **{556: "linkedModel", 560: "classConfidenceThresholding", 600: "oneHotEncoder", 601: "imputer"},
    **{602: "featureVectorizer", 603: "dictVectorizer", 604: "scaler", 606: "categoricalMapping", 607: "normalizer"},
    **{609: "arrayFeatureExtractor", 610: "nonMaximumSuppression", 900: "identity", 2000: "textClassifier"},
    **{2001: "wordTagger", 2002: "visionFeaturePrint", 2003: "soundAnalysisPreprocessing", 2004: "gazetteer"},
    **{2005: "wordEmbedding", 2006: "audioFeaturePrint", 3000: "serializedModel"},
}


def refuse(kind: int, where: str, within: int | None = None) -> UnsupportedError:
    """`within` is the kind of the pipeline that has this model as a stage."""
    name = KINDS.get(kind, f"unknown kind {kind}")
    words = "".join(f" {letter.lower()}" if letter.isupper() else letter for letter in name)
    name = name[0].upper() + name[1:]
    what = f"a {name} model" + (f" ({words})" if words != name.lower() else "")
    if "NeuralNetwork" in name:
        hint = (
            "export the original network again with coremltools and convert_to='mlprogram', "
            "or try onnxmltools.convert_coreml, which reads uncompiled .mlmodel files of this older kind"
        )
    elif 2000 <= kind < 3000:
        hint = (
            "models from Create ML run on networks inside Apple's operating systems, which the file does not hold; "
            "train an equivalent in PyTorch and export that"
        )
    elif kind == SUPPRESSION:
        hint = "convert the whole pipeline that this stage belongs to"
    else:
        hint = "try onnxmltools.convert_coreml, which reads classical models, or export ONNX from the training library"
    if within is not None:
        what = f"a {KINDS[within]} with a stage that is {what}"
    return UnsupportedError(f"this is {what}, not an ML Program", where=where, hint=hint)
