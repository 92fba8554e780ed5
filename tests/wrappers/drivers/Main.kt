// Calls each generated class. `models.py` has the lines that it must print.

import android.graphics.Bitmap

fun picture(width: Int, height: Int): Bitmap {
    val argb = IntArray(width * height) {
        val (x, y) = it % width to it / width
        listOf(if (x + y == 3) 51 else 255, (7 * x + 3 * y) % 100, (x * x + y) % 256, (x * y) % 200).reduce { a, b -> a * 256 + b }
    }
    return Bitmap.createBitmap(argb, width, height, Bitmap.Config.ARGB_8888)
}

fun show(name: String, numbers: List<Any>) = println((listOf(name) + numbers).joinToString(" "))

fun flat(boxes: List<Detector.Box>): List<Any> = boxes.flatMap { listOf(it.label.length, it.confidence, it.left, it.top, it.width, it.height) }

fun rgba(picture: Bitmap): List<Int> {
    val argb = IntArray(picture.width * picture.height)
    picture.getPixels(argb, 0, picture.width, 0, 0, picture.width, picture.height)
    return argb.flatMap { pixel -> listOf(16, 8, 0, 24).map { (pixel shr it) and 255 } }
}

fun fails(call: () -> Unit) = println("error ${runCatching(call).exceptionOrNull()?.message}")

fun main() {
    val image = picture(61, 47)
    Classifier.load("models/Classifier.onnx").use { model ->
        val outputs = model.predict(image)
        show("label", outputs.classLabel.map { it.code })
        show("probabilities", listOf("class", outputs.classLabel, "__proto__").map(outputs.classLabelProbs::getValue))
    }
    Detector.load("models/Detector.onnx").use { model ->
        show("boxes", flat(model.predict(image).boxes))
        show("surer", flat(model.predict(image, confidenceThreshold = 0.5f).boxes))
        show("none", flat(model.predict(image, confidenceThreshold = 0.99f).boxes))
    }
    Style.load("models/Style.onnx").use { model ->
        show("style", rgba(model.predict(picture(8, 8)).stylized))
        fails { model.predict(image) }
    }
    StyleBytes.load("models/StyleBytes.onnx").use { show("bytes", rgba(it.predict(image).stylized)) }
    val tokens = listOf(7, 61, 23)
    Decoder.load("models/Decoder.onnx").use { model ->
        val steps = model.makeState().use { tokens.mapIndexed { position, token -> model.predict(position, token, it) } }
        show("logits", steps.last().logits.data.toList())
    }
    Halves.load("models/Halves.onnx").use { model ->
        val steps = model.makeState().use { tokens.mapIndexed { position, token -> model.predict(position, token, it) } }
        show("halves", steps.last().logits.data.toList())
    }
    Odd.load("models/Odd.onnx").use { model ->
        val vector = Odd.Tensor(floatArrayOf(1f, 2f, 3f), intArrayOf(3))
        show("ways", model.predict(class2 = vector, state2 = 2f).output3Ways.data.toList())
        show("default", model.predict(vector, 2f).outputs2.data.map { if (it) 1 else 0 })
        show("given", model.predict(vector, 2f, myBias = floatArrayOf(-1f, 3f)).outputs2.data.map { if (it) 1 else 0 })
        fails { model.predict(Odd.Tensor(FloatArray(5), intArrayOf(5)), 2f) }
        fails { model.predict(vector, 2f, FloatArray(1)) }
    }
}
