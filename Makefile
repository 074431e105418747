# A thin front for CMakePresets.json and scripts/. All but `all` and `clean` install what they need first.
MODEL ?= hf:HuggingFaceTB/SmolLM2-135M-Instruct
PROMPT ?= The capital of France is

.PHONY: all demo jar aar test test-all suite lint clean
.NOTPARALLEL:

all:
	cmake --preset release
	cmake --build --preset release

demo:
	scripts/packages.sh build
	$(MAKE) --no-print-directory all
	build/bin/lapilli run "$(MODEL)" -p "$(PROMPT)" -n 48 --temp 0

jar:
	scripts/jar.sh

aar:
	scripts/aar.sh

test:
	scripts/test.sh

test-all:
	scripts/test.sh all

suite:
	scripts/suite.sh

lint:
	scripts/lint.sh

clean:
	rm -rf build build-asan
