"""The messages of the NeuralNetwork format, in the notation of `messages.py`. Fields have Apple's names.

Layers with the same fields share a message. An enum is an int32. A long list of floats is read as the bytes of its
packed runs, which NumPy takes without a loop in Python.
"""

_LAYERS = (
    "100 convolution Convolution, 120 pooling Pooling, 130 activation Activation, 140 innerProduct InnerProduct, "
    "150 embedding Embedding, 160 batchnorm Batchnorm, 165 mvn MeanVariance, 170 l2normalize L2Normalize, "
    "175 softmax Empty, 180 lrn LocalResponse, 190 crop Crop, 200 padding Padding, 210 upsample Upsample, "
    "211 resizeBilinear ResizeBilinear, 212 cropResize CropResize, 220 unary Unary, 230 add Alpha, 231 multiply Alpha, "
    "240 average Empty, 245 scale Scale, 250 bias Bias, 260 max Empty, 261 min Empty, 270 dot Dot, 280 reduce Reduce, "
    "290 loadConstant LoadConstant, 300 reshape Reshape, 301 flatten Mode, 310 permute Permute, 320 concat Concat, "
    "330 split Split, 340 sequenceRepeat SequenceRepeat, 345 reorganizeData ReorganizeData, 350 slice Slice, "
    "400 simpleRecurrent SimpleRecurrent, 410 gru Gru, 420 uniDirectionalLSTM Lstm, "
    "430 biDirectionalLSTM BidirectionalLstm, 500 custom Custom, 600 copy Empty, 605 branch Branch, 615 loop Loop, "
    "620 loopBreak Empty, 625 loopContinue Empty, 635 rangeStatic RangeStatic, 640 rangeDynamic RangeDynamic, "
    "660 clip Clip, 665 ceil Empty, 670 floor Empty, 680 sign Empty, 685 round Empty, 700 exp2 Empty, 710 sin Empty, "
    "715 cos Empty, 720 tan Empty, 730 asin Empty, 735 acos Empty, 740 atan Empty, 750 sinh Empty, 755 cosh Empty, "
    "760 tanh Empty, 770 asinh Empty, 775 acosh Empty, 780 atanh Empty, 790 erf Empty, 795 gelu Mode, 815 equal Alpha, "
    "820 notEqual Alpha, 825 lessThan Order, 827 lessEqual Order, 830 greaterThan Order, 832 greaterEqual Order, "
    "840 logicalOr Empty, 845 logicalXor Empty, 850 logicalNot Empty, 855 logicalAnd Empty, "
    "865 modBroadcastable Empty, 870 minBroadcastable Empty, 875 maxBroadcastable Empty, 880 addBroadcastable Empty, "
    "885 powBroadcastable Empty, 890 divideBroadcastable Empty, 895 floorDivBroadcastable Empty, "
    "900 multiplyBroadcastable Empty, 905 subtractBroadcastable Empty, 920 tile Tile, 925 stack Axis, 930 gather Axis, "
    "935 scatter Scatter, 940 gatherND Empty, 945 scatterND Mode, 950 softmaxND Axis, 952 gatherAlongAxis Axis, "
    "954 scatterAlongAxis Scatter, 960 reverse Reverse, 965 reverseSeq ReverseSeq, 975 splitND SplitND, "
    "980 concatND ConcatND, 985 transpose Transpose, 995 sliceStatic SliceStatic, 1000 sliceDynamic SliceDynamic, "
    "1005 slidingWindows SlidingWindows, 1015 topK TopK, 1020 argMin ArgExtreme, 1025 argMax ArgExtreme, "
    "1040 embeddingND EmbeddingND, 1045 batchedMatmul BatchedMatmul, 1065 getShape Empty, "
    "1070 loadConstantND LoadConstant, 1080 fillLike Fill, 1085 fillStatic FillStatic, 1090 fillDynamic Fill, "
    "1100 broadcastToLike Empty, 1105 broadcastToStatic BroadcastTo, 1110 broadcastToDynamic Empty, "
    "1120 squeeze Squeeze, 1125 expandDims ExpandDims, 1130 flattenTo2D Axis, 1135 reshapeLike Empty, "
    "1140 reshapeStatic ReshapeND, 1145 reshapeDynamic Empty, 1150 rankPreservingReshape ReshapeND, "
    "1155 constantPad ConstantPad, 1170 randomNormalLike Normal, 1175 randomNormalStatic NormalStatic, "
    "1180 randomNormalDynamic Normal, 1190 randomUniformLike Uniform, 1195 randomUniformStatic UniformStatic, "
    "1200 randomUniformDynamic Uniform, 1210 randomBernoulliLike Bernoulli, "
    "1215 randomBernoulliStatic BernoulliStatic, 1220 randomBernoulliDynamic Bernoulli, "
    "1230 categoricalDistribution Categorical, 1250 reduceL1 ReduceND, 1255 reduceL2 ReduceND, "
    "1260 reduceMax ReduceND, 1265 reduceMin ReduceND, 1270 reduceSum ReduceND, 1275 reduceProd ReduceND, "
    "1280 reduceMean ReduceND, 1285 reduceLogSum ReduceND, 1290 reduceSumSquare ReduceND, "
    "1295 reduceLogSumExp ReduceND, 1313 whereNonZero Empty, 1315 matrixBandPart BandPart, "
    "1320 lowerTriangular Triangle, 1325 upperTriangular Triangle, 1330 whereBroadcastable Empty, "
    "1350 layerNormalization LayerNorm, 1400 NonMaximumSuppression SuppressionLayer, 1450 oneHot OneHot, "
    "1455 cumSum CumSum, 1460 clampedReLU AlphaBeta, 1461 argSort ArgSort, 1465 pooling3d Pooling3D, "
    "1466 globalPooling3d GlobalPooling3D, 1470 sliceBySize SliceBySize, 1471 convolution3d Convolution3D"
)
_VECTOR_SIZES = "1 inputVectorSize uint64, 2 outputVectorSize uint64"
_SLICE_FIELDS = "2 beginMasks *bool, 3 endIds *int64, 4 endMasks *bool, 5 strides *int64, 6 squeezeMasks *bool"

NETWORK_MESSAGES = {
    # A plain network and a regressor lack the fields from 100 on.
    "Network": "1 layers *Layer, 2 preprocessing *Preprocessing, 5 arrayInputShapeMapping int32, "
    "6 imageInputShapeMapping int32, 100 stringClassLabels Strings, 101 int64ClassLabels Longs, "
    "200 labelProbabilityLayerName string",
    "Preprocessing": "1 featureName string, 10 scaler ImageScaler, 11 meanImage MeanImage",
    "ImageScaler": "10 channelScale float, 20 blueBias float, 21 greenBias float, 22 redBias float, 30 grayBias float",
    "MeanImage": "1 meanImage *bytes",
    "Layer": f"1 name string, 2 input *string, 3 output *string, {_LAYERS}",
    # Weights. `mapped` is our own field: a place in `Context.mapped`, counted from 1.
    "Weights": "1 floatValue *bytes, 2 float16Value bytes, 30 rawValue bytes, 31 int8RawValue bytes, "
    "40 quantization Quantization, 100000 mapped uint32",
    "Quantization": "1 numberOfBits uint64, 101 linearQuantization LinearQuantization, "
    "102 lookupTableQuantization LookupTable",
    "LinearQuantization": "1 scale *float, 2 bias *float",
    "LookupTable": "1 floatValue *float",
    # Fields that several kinds of layer have
    "Alpha": "1 alpha float",
    "AlphaBeta": "1 alpha float, 2 beta float",
    "Axis": "1 axis int64",
    "Mode": "1 mode int32",
    "Borders": "10 borderAmounts *Edges",
    "Edges": "1 startEdgeSize uint64, 2 endEdgeSize uint64",
    "ValidPadding": "1 paddingAmounts Borders",
    "SamePadding": "1 asymmetryMode int32",
    "SamplingMode": "1 samplingMethod int32",
    # Activations and elementwise layers
    "Activation": "5 linear AlphaBeta, 10 ReLU Empty, 15 leakyReLU Alpha, 20 thresholdedReLU Alpha, 25 PReLU PRelu, "
    "30 tanh Empty, 31 scaledTanh AlphaBeta, 40 sigmoid Empty, 41 sigmoidHard AlphaBeta, 50 ELU Alpha, "
    "60 softsign Empty, 70 softplus Empty, 71 parametricSoftplus ParametricSoftplus",
    "PRelu": "1 alpha Weights",
    "ParametricSoftplus": "1 alpha Weights, 2 beta Weights",
    "Unary": "1 type int32, 2 alpha float, 3 epsilon float, 4 shift float, 5 scale float",
    "Order": "2 alpha float",
    "Clip": "1 minVal float, 2 maxVal float",
    "Scale": "1 shapeScale *uint64, 2 scale Weights, 3 hasBias bool, 4 shapeBias *uint64, 5 bias Weights",
    "Bias": "1 shape *uint64, 2 bias Weights",
    # Convolutions and pools
    "Convolution": "1 outputChannels uint64, 2 kernelChannels uint64, 10 nGroups uint64, 20 kernelSize *uint64, "
    "30 stride *uint64, 40 dilationFactor *uint64, 50 valid ValidPadding, 51 same SamePadding, "
    "60 isDeconvolution bool, 70 hasBias bool, 90 weights Weights, 91 bias Weights, 100 outputShape *uint64",
    "Convolution3D": "1 outputChannels int32, 2 inputChannels int32, 10 nGroups int32, 20 kernelDepth int32, "
    "21 kernelHeight int32, 22 kernelWidth int32, 31 strideDepth int32, 32 strideHeight int32, 33 strideWidth int32, "
    "40 dilationDepth int32, 41 dilationHeight int32, 42 dilationWidth int32, 50 hasBias bool, 60 weights Weights, "
    "61 bias Weights, 70 paddingType int32, 80 customPaddingFront int32, 81 customPaddingBack int32, "
    "82 customPaddingTop int32, 83 customPaddingBottom int32, 84 customPaddingLeft int32, "
    "85 customPaddingRight int32, 86 isDeconvolution bool, 87 outputShape *uint64",
    "Pooling": "1 type int32, 10 kernelSize *uint64, 20 stride *uint64, 30 valid ValidPadding, 31 same SamePadding, "
    "32 includeLastPixel CompletePadding, 50 avgPoolExcludePadding bool, 60 globalPooling bool",
    "CompletePadding": "10 paddingAmounts *uint64",
    "Pooling3D": "1 type int32, 2 kernelDepth int32, 3 kernelHeight int32, 4 kernelWidth int32, 5 strideDepth int32, "
    "6 strideHeight int32, 7 strideWidth int32, 8 customPaddingFront int32, 9 customPaddingBack int32, "
    "10 customPaddingTop int32, 11 customPaddingBottom int32, 12 customPaddingLeft int32, "
    "13 customPaddingRight int32, 14 countExcludePadding bool, 15 paddingType int32",
    "GlobalPooling3D": "1 type int32",
    # Products and embeddings
    "InnerProduct": "1 inputChannels uint64, 2 outputChannels uint64, 10 hasBias bool, 20 weights Weights, "
    "21 bias Weights",
    "BatchedMatmul": "1 transposeA bool, 2 transposeB bool, 5 weightMatrixFirstDimension uint64, "
    "6 weightMatrixSecondDimension uint64, 7 hasBias bool, 8 weights Weights, 9 bias Weights",
    "Dot": "1 cosineSimilarity bool",
    "Embedding": "1 inputDim uint64, 2 outputChannels uint64, 10 hasBias bool, 20 weights Weights, 21 bias Weights",
    "EmbeddingND": "1 vocabSize uint64, 2 embeddingSize uint64, 3 hasBias bool, 20 weights Weights, 21 bias Weights",
    # Normalisations and reductions
    "Batchnorm": "1 channels uint64, 5 computeMeanVar bool, 6 instanceNormalization bool, 10 epsilon float, "
    "15 gamma Weights, 16 beta Weights, 17 mean Weights, 18 variance Weights",
    "MeanVariance": "1 acrossChannels bool, 2 normalizeVariance bool, 3 epsilon float",
    "L2Normalize": "1 epsilon float",
    "LocalResponse": "1 alpha float, 2 beta float, 3 localSize uint64, 4 k float",
    "LayerNorm": "1 normalizedShape *int64, 2 eps float, 3 gamma Weights, 4 beta Weights",
    "Reduce": "1 mode int32, 2 epsilon float, 3 axis int32",
    "ReduceND": "1 axes *int64, 2 keepDims bool, 3 reduceAll bool",
    "ArgExtreme": "1 axis int64, 2 removeDim bool",
    # Images
    "Crop": "1 cropAmounts Borders, 5 offset *uint64",
    "Padding": "1 constant Fill, 2 reflection Empty, 3 replication Empty, 10 paddingAmounts Borders",
    "Upsample": "1 scalingFactor *uint64, 5 mode int32, 6 linearUpsampleMode int32, 7 fractionalScalingFactor *float",
    "ResizeBilinear": "1 targetSize *uint64, 2 mode SamplingMode",
    "CropResize": "1 targetSize *uint64, 2 normalizedCoordinates bool, 3 mode SamplingMode, 4 boxIndicesMode BoxMode, "
    "5 spatialScale float",
    "BoxMode": "1 boxMode int32",
    "ReorganizeData": "1 mode int32, 2 blockSize uint64",
    "SuppressionLayer": "1 iouThreshold float, 2 scoreThreshold float, 3 maxBoxes uint64, 4 perClassSuppression bool",
    # Layers that move elements
    "Reshape": "1 targetShape *int64, 2 mode int32",
    "ReshapeND": "1 targetShape *int64",
    "Squeeze": "1 axes *int64, 2 squeezeAll bool",
    "ExpandDims": "1 axes *int64",
    "Permute": "1 axis *uint64",
    "Transpose": "1 axes *uint64",
    "Reverse": "1 reverseDim *bool",
    "ReverseSeq": "1 batchAxis int64, 2 sequenceAxis int64",
    "Concat": "100 sequenceConcat bool",
    "ConcatND": "1 axis int64, 2 interleave bool",
    "Split": "1 nOutputs uint64",
    "SplitND": "1 axis int64, 2 numSplits uint64, 3 splitSizes *uint64",
    "SequenceRepeat": "1 nRepetitions uint64",
    "Tile": "1 reps *uint64",
    "BroadcastTo": "1 targetShape *uint64",
    "ConstantPad": "1 value float, 2 padAmounts *uint64, 3 padToGivenOutputSizeMode bool",
    "Slice": "1 startIndex int64, 2 endIndex int64, 3 stride uint64, 4 axis int32",
    "SliceStatic": f"1 beginIds *int64, {_SLICE_FIELDS}",
    "SliceDynamic": _SLICE_FIELDS,
    "SliceBySize": "2 size int64, 3 axis int64",
    "SlidingWindows": "1 axis int64, 2 windowSize uint64, 3 step uint64",
    "Scatter": "1 axis int64, 2 mode int32",
    # Layers that make, sort and mask tensors
    "LoadConstant": "1 shape *uint64, 2 data Weights",
    "Fill": "1 value float",
    "FillStatic": "1 value float, 2 targetShape *uint64",
    "RangeStatic": "1 endValue float, 2 startValue float, 3 stepSizeValue float",
    "RangeDynamic": "2 startValue float, 3 stepSizeValue float",
    "OneHot": "1 oneHotVectorSize uint64, 2 axis int64, 3 onValue float, 4 offValue float",
    "CumSum": "1 axis int64, 2 excludeFinalSum bool, 3 reverse bool",
    "TopK": "1 axis int64, 2 K uint64, 3 useBottomK bool",
    "ArgSort": "1 axis int64, 2 descending bool",
    "BandPart": "1 numLower int64, 2 numUpper int64",
    "Triangle": "1 k int64",
    # Random draws
    "Normal": "1 seed int64, 2 mean float, 3 stdDev float",
    "NormalStatic": "1 seed int64, 2 mean float, 3 stdDev float, 4 outputShape *uint64",
    "Uniform": "1 seed int64, 2 minVal float, 3 maxVal float",
    "UniformStatic": "1 seed int64, 2 minVal float, 3 maxVal float, 4 outputShape *uint64",
    "Bernoulli": "1 seed int64, 2 prob float",
    "BernoulliStatic": "1 seed int64, 2 prob float, 3 outputShape *uint64",
    "Categorical": "1 seed int64, 2 numSamples int64, 3 isLogits bool, 4 eps float, 5 temperature float",
    # Recurrent layers
    "SimpleRecurrent": f"{_VECTOR_SIZES}, 10 activation Activation, 15 sequenceOutput bool, 20 hasBiasVector bool, "
    "30 weightMatrix Weights, 31 recursionMatrix Weights, 32 biasVector Weights, 100 reverseInput bool",
    "Gru": f"{_VECTOR_SIZES}, 10 activations *Activation, 15 sequenceOutput bool, 20 hasBiasVectors bool, "
    "30 updateGateWeightMatrix Weights, 31 resetGateWeightMatrix Weights, 32 outputGateWeightMatrix Weights, "
    "50 updateGateRecursionMatrix Weights, 51 resetGateRecursionMatrix Weights, 52 outputGateRecursionMatrix Weights, "
    "70 updateGateBiasVector Weights, 71 resetGateBiasVector Weights, 72 outputGateBiasVector Weights, "
    "100 reverseInput bool",
    "Lstm": f"{_VECTOR_SIZES}, 10 activations *Activation, 15 params LstmOptions, 20 weightParams LstmWeights, "
    "100 reverseInput bool",
    "BidirectionalLstm": f"{_VECTOR_SIZES}, 10 activationsForwardLSTM *Activation, "
    "11 activationsBackwardLSTM *Activation, 15 params LstmOptions, 20 weightParams *LstmWeights",
    "LstmOptions": "10 sequenceOutput bool, 20 hasBiasVectors bool, 30 forgetBias bool, 40 hasPeepholeVectors bool, "
    "50 coupledInputAndForgetGate bool, 60 cellClipThreshold float",
    "LstmWeights": "1 inputGateWeightMatrix Weights, 2 forgetGateWeightMatrix Weights, "
    "3 blockInputWeightMatrix Weights, 4 outputGateWeightMatrix Weights, 20 inputGateRecursionMatrix Weights, "
    "21 forgetGateRecursionMatrix Weights, 22 blockInputRecursionMatrix Weights, "
    "23 outputGateRecursionMatrix Weights, 40 inputGateBiasVector Weights, 41 forgetGateBiasVector Weights, "
    "42 blockInputBiasVector Weights, 43 outputGateBiasVector Weights, 60 inputGatePeepholeVector Weights, "
    "61 forgetGatePeepholeVector Weights, 62 outputGatePeepholeVector Weights",
    # Branches, loops and custom layers
    "Branch": "1 ifBranch Network, 2 elseBranch Network",
    "Loop": "1 maxLoopIterations uint64, 2 conditionVar string, 3 conditionNetwork Network, 4 bodyNetwork Network",
    "Custom": "10 className string",
}
