@file:JvmName("AndroidFiles")

package dev.lapilli

import android.content.ContentResolver
import android.content.res.AssetFileDescriptor
import android.content.res.AssetManager
import android.net.Uri
import android.provider.OpenableColumns
import java.io.IOException

/** Lends files of the APK to [open], such as `Model::open`. The app's build must list their endings under noCompress. */
public fun <T> AssetManager.withAssets(vararg names: String, open: (List<Asset>) -> T): T =
    lend(names.asList(), open) { name ->
        try {
            name.substringAfterLast('/') to openFd(name)
        } catch (_: IOException) {
            throw FileException(
                "the asset $name is missing or compressed; list its ending under androidResources.noCompress",
            )
        }
    }

/** Lends documents to [open], such as one that the user has picked. They must be on this device. */
public fun <T> ContentResolver.withAssets(vararg uris: Uri, open: (List<Asset>) -> T): T =
    lend(uris.asList(), open) { uri ->
        try {
            nameOf(uri) to (openAssetFileDescriptor(uri, "r") ?: throw IOException("its provider has stopped"))
        } catch (failure: IOException) {
            throw FileException("cannot open $uri: ${failure.message}")
        } catch (_: SecurityException) {
            throw FileException("the app may not read $uri; pick the file again")
        }
    }

@JvmOverloads
public fun AssetManager.openModel(name: String, options: ModelOptions = ModelOptions()): Model =
    withAssets(name) { Model.open(it, options) }

@JvmOverloads
public fun ContentResolver.openModel(uri: Uri, options: ModelOptions = ModelOptions()): Model =
    withAssets(uri) { Model.open(it, options) }

private fun ContentResolver.nameOf(uri: Uri): String {
    val shown = query(uri, arrayOf(OpenableColumns.DISPLAY_NAME), null, null, null)?.use {
        if (it.moveToFirst()) it.getString(0) else null
    }
    return shown ?: uri.lastPathSegment ?: "model"
}

private fun <S, T> lend(sources: List<S>, open: (List<Asset>) -> T, find: (S) -> Pair<String, AssetFileDescriptor>): T {
    val found = ArrayList<Pair<String, AssetFileDescriptor>>()
    try {
        sources.mapTo(found, find)
        // A length that is not declared is -1, and means the rest of the file.
        return open(
            found.map { (name, file) ->
                Asset.of(name, file.parcelFileDescriptor.fd, file.startOffset, maxOf(file.declaredLength, 0))
            },
        )
    } finally {
        found.forEach { it.second.close() }
    }
}
