# Builds and runs on a Mac, which the other tests only compile for.
name: macOS
on: [push, pull_request]
permissions:
  contents: read
jobs:
  run:
    runs-on: macos-15 # arm64
    timeout-minutes: 40
    env:
      MODEL: hf:HuggingFaceTB/SmolLM2-135M-Instruct
    steps:
      - uses: actions/checkout@v4
      - run: brew install ninja pkgconf shaderc vulkan-headers opencl-headers spirv-headers pcre2 utf8proc molten-vk libevent openssl@3 jpeg-turbo libpng libexif
      - run: cmake --preset release -DLAPILLI_WERROR=ON && cmake --build --preset release
      - run: build/bin/lapilli run "$MODEL" -p "The capital of France is" -n 4 --temp 0 --device cpu | grep Paris
      - run: build/bin/lapilli report "$MODEL" | tee -a "$GITHUB_STEP_SUMMARY" # on the CPU and through MoltenVK
        shell: bash # which does not let tee hide a failure
      - uses: mamba-org/setup-micromamba@v2 # for Kotlin
        with:
          init-shell: none
      - run: make jar
      - run: java -Xcheck:jni -jar build/jvm/lapilli.jar ~/.cache/huggingface/hub/models--*SmolLM2*/snapshots/* "What is the capital of France?" | grep Paris
