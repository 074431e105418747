package dev.lapilli

import java.nio.file.Files
import java.nio.file.StandardCopyOption

/** Null leaves it to the C library, which uses the user's. */
internal fun defaultCacheFolder(): String? = null

/** A VM loads only files, so the one in the jar passes through a private temporary folder. */
internal fun loadNativeLibrary() {
    System.getProperty("lapilli.library")?.let { return System.load(it) }
    val system = if (System.getProperty("os.name").startsWith("Mac")) "Darwin" else System.getProperty("os.name")
    val machine = System.getProperty("os.arch").replace("amd64", "x86_64")
    val name = System.mapLibraryName("lapilli_jni")
    val packed = Lapilli::class.java.getResourceAsStream("native/$system-$machine/$name")
        ?: throw UnsatisfiedLinkError(
            "this jar has no library for $system on $machine; run `make jar` on such a machine",
        )
    val file = Files.createTempDirectory("lapilli").resolve(name)
    try {
        packed.use { Files.copy(it, file, StandardCopyOption.REPLACE_EXISTING) }
        System.load(file.toAbsolutePath().toString())
    } finally {
        Files.deleteIfExists(file)
        Files.delete(file.parent)
    }
}
