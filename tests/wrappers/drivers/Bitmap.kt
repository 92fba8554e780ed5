// Stands in for Android's class on a plain JVM. It has the members that generated classes use.

package android.graphics

class Bitmap private constructor(private val argb: IntArray, val width: Int, val height: Int) {
    enum class Config { ARGB_8888 }

    fun getPixels(pixels: IntArray, offset: Int, stride: Int, x: Int, y: Int, width: Int, height: Int) {
        for (row in 0 until height) System.arraycopy(argb, (y + row) * this.width + x, pixels, offset + row * stride, width)
    }

    companion object {
        fun createBitmap(colors: IntArray, width: Int, height: Int, @Suppress("UNUSED_PARAMETER") config: Config) =
            Bitmap(colors.copyOf(), width, height)
    }
}
