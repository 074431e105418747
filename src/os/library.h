// Shared libraries that are loaded when they are needed, and where a user gets one that is missing.
#ifndef LAP_OS_LIBRARY_H
#define LAP_OS_LIBRARY_H

// The first that loads, for dlsym and dlclose; or NULL. `names` ends with NULL, and may mix those of several
// systems.
void *lap_library_open(const char *const *names);

// Vulkan's loader, or MoltenVK alone.
void *lap_vulkan_library_open(void);

// For advice: "install it" LAP_PACKAGE("libcurl4", "curl", "libcurl").
#if defined(__ANDROID__)
#define LAP_PACKAGE(debian, homebrew, termux) " (Termux: " termux ")"
#elif defined(__APPLE__)
#define LAP_PACKAGE(debian, homebrew, termux) " (Homebrew: " homebrew ")"
#else
#define LAP_PACKAGE(debian, homebrew, termux) " (Debian: " debian ")"
#endif

#endif
