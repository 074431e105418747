package dev.lapilli

/** A failure of the library. Its message is one sentence: the cause, and the way out where there is one. */
public open class LapilliException(message: String) : RuntimeException(message)

/** The call asks for something impossible. */
public class ArgumentException(message: String) : LapilliException(message)

/** The object was closed before the call, or during it. */
public class ClosedException(message: String) : LapilliException(message)

/** A file is missing, or cannot be read. */
public class FileException(message: String) : LapilliException(message)

/** A file is damaged, or is not what it should be. */
public class FormatException(message: String) : LapilliException(message)

/** The input is valid, and this version cannot run it. */
public class UnsupportedException(message: String) : LapilliException(message)

/** The machine's or the device's memory ran out. */
public class OutOfMemoryException(message: String) : LapilliException(message)

/** A device is missing or has failed. */
public class DeviceException(message: String) : LapilliException(message)

/** The prompt does not fit the context. */
public class ContextFullException(message: String) : LapilliException(message)

/** The model comes without a tokenizer. */
public class NoTokenizerException(message: String) : LapilliException(message)

internal inline fun demand(condition: Boolean, message: () -> String) {
    if (!condition) throw ArgumentException(message())
}
