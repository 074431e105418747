package dev.lapilli

import java.io.File

/** Android makes an app's cache its temporary folder. */
internal fun defaultCacheFolder(): String? = File(System.getProperty("java.io.tmpdir"), "lapilli").path

internal fun loadNativeLibrary() = System.loadLibrary("lapilli_jni")
