"""Language models and ExecuTorch programs on any Vulkan or OpenCL GPU, or on the CPU."""
