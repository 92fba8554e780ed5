"""The messages of classical models, in the notation of `messages.py`. Fields have Apple's names.

A field with ? before its type is one of a choice, so that it can be there and be 0.
"""

_LABELS = "100 stringClassLabels Strings, 101 int64ClassLabels Longs"

CLASSICAL_FIELDS = (
    "300 glmRegressor Glm, 301 supportVectorRegressor SupportVectorRegressor, 302 treeEnsembleRegressor TreeEnsemble, "
    "400 glmClassifier Glm, 401 supportVectorClassifier SupportVectorClassifier, "
    "402 treeEnsembleClassifier TreeEnsemble, 404 kNearestNeighborsClassifier NearestNeighbors, "
    "600 oneHotEncoder OneHotEncoder, 601 imputer Imputer, 602 featureVectorizer FeatureVectorizer, "
    "603 dictVectorizer DictVectorizer, 604 scaler Scaler, 606 categoricalMapping CategoricalMapping, "
    "607 normalizer Normalizer, 609 arrayFeatureExtractor ArrayFeatureExtractor"
)
CLASSICAL_MESSAGES = {
    # A regressor lacks the labels.
    "TreeEnsemble": f"1 treeEnsemble Trees, 2 postEvaluationTransform int32, {_LABELS}",
    "Trees": "1 nodes *TreeNode, 2 numPredictionDimensions uint64, 3 basePredictionValue *double",
    "TreeNode": "1 treeId uint64, 2 nodeId uint64, 3 nodeBehavior uint32, 10 branchFeatureIndex uint64, "
    "11 branchFeatureValue double, 12 trueChildNodeId uint64, 13 falseChildNodeId uint64, "
    "14 missingValueTracksTrueChild bool, 20 evaluationInfo *Evaluation",
    "Evaluation": "1 evaluationIndex uint64, 2 evaluationValue double",
    "Glm": f"1 weights *Doubles, 2 offset *double, 3 postEvaluationTransform int32, 4 classEncoding int32, {_LABELS}",
    "SupportVectorRegressor": "1 kernel Kernel, 2 sparseSupportVectors SparseVectors, "
    "3 denseSupportVectors DenseVectors, 4 coefficients Doubles, 5 rho double",
    "SupportVectorClassifier": "1 kernel Kernel, 2 numberOfSupportVectorsPerClass *int32, "
    "3 sparseSupportVectors SparseVectors, 4 denseSupportVectors DenseVectors, 5 coefficients *Doubles, "
    f"6 rho *double, 7 probA *double, 8 probB *double, {_LABELS}",
    "Kernel": "1 linearKernel Empty, 2 rbfKernel GammaKernel, 3 polyKernel PolyKernel, 4 sigmoidKernel GammaKernel",
    "GammaKernel": "1 gamma double, 2 c double",
    "PolyKernel": "1 degree int32, 2 c double, 3 gamma double",
    "DenseVectors": "1 vectors *Doubles",
    "SparseVectors": "1 vectors *SparseVector",
    "SparseVector": "1 nodes *SparseNode",
    "SparseNode": "1 index int32, 2 value double",
    "NearestNeighbors": f"1 nearestNeighborsIndex NeighborsIndex, 3 numberOfNeighbors IntegerParameter, {_LABELS}, "
    "110 defaultStringLabel ?string, 111 defaultInt64Label ?int64, 210 inverseDistanceWeighting Empty",
    "NeighborsIndex": "1 numberOfDimensions int32, 2 floatSamples *Floats",
    "IntegerParameter": "1 defaultValue int64",
    "OneHotEncoder": "1 stringCategories Strings, 2 int64Categories Longs, 11 handleUnknown int32",
    "Imputer": "1 imputedDoubleValue ?double, 2 imputedInt64Value ?int64, 3 imputedStringValue ?string, "
    "4 imputedDoubleArray Doubles, 5 imputedInt64Array Longs, 11 replaceDoubleValue ?double, "
    "12 replaceInt64Value ?int64, 13 replaceStringValue ?string",
    "FeatureVectorizer": "1 inputList *InputColumn",
    "InputColumn": "1 inputColumn string, 2 inputDimensions uint64",
    "DictVectorizer": "1 stringToIndex Strings, 2 int64ToIndex Longs",
    "Scaler": "1 shiftValue *double, 2 scaleValue *double",
    "CategoricalMapping": "1 stringToInt64Map StringToInteger, 2 int64ToStringMap IntegerToString, "
    "101 strValue ?string, 102 int64Value ?int64",
    "StringToInteger": "1 map *StringAndInteger",
    "StringAndInteger": "1 key string, 2 value int64",
    "IntegerToString": "1 map *IntegerAndString",
    "IntegerAndString": "1 key int64, 2 value string",
    "Normalizer": "1 normType int32",
    "ArrayFeatureExtractor": "1 extractIndex *uint64",
}
