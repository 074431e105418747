package dev.lapilli.test

import dev.lapilli.Lapilli
import dev.lapilli.Options
import org.junit.Assert.assertEquals
import org.junit.Assert.assertFalse
import org.junit.Assert.assertTrue
import org.junit.Test

/** With PoCL, whose LLVM would take the VM's signals, and a Vulkan driver whose argmax is wrong. */
class DriverTest {
    private fun on(device: String) = Options(device, contextLength = 32, batch = 4, cacheFolder = "")

    @Test
    fun everyDeviceGivesTheSameTokensAndTheVmKeepsItsSignals() = tiny().use { model ->
        val devices = Lapilli.devices()
        assertEquals(listOf("cpu", "vulkan", "opencl"), devices.map { it.id.substringBefore(':') }.distinct())
        assertTrue(devices.first().run { threads > 0 && memoryBytes > 0 && "reference" in kernelSets })
        val answers = listOf("cpu", "vulkan", "opencl").map { device ->
            model.session(on(device).copy(kernels = "reference")).use {
                it.generate("Hi", endless().copy(maxTokens = 3)).tokens
            }
        }
        assertEquals(1, answers.distinct().size)
        assertFails<ArithmeticException> { check(1 / (answers.size - 3) == 0) } // the VM learns of this by a signal
    }

    @Test
    fun theWrongKernelIsFound() = tiny().use { model ->
        val found = model.session(on("vulkan").copy(skipSelfCheck = true)).use { it.verify() }
        assertFalse(found.ok)
        assertEquals("argmax", found.mismatches.first().kernel)
        assertTrue(Lapilli.report(options = on("vulkan"), filter = "argmax").run { !ok && "WRONG" in markdown })
    }
}
