# The front door. Each target installs what it lacks, so they all work on a fresh machine.
BUILD ?= build
JOBS ?= $(shell nproc)
CMAKE_FLAGS ?=
FUZZ_SECONDS ?= 600
FUZZ_TARGETS ?=
FRESH_STEPS ?= demo test
# Other checkouts, and the copy that pip builds, then find the same entries in the cache.
export CCACHE_BASEDIR ?= $(CURDIR)
export CCACHE_NOHASHDIR ?= true
# Many containers set this. Every process of the tests would then compile PyTorch from source.
unexport PYTHONDONTWRITEBYTECODE

# $(call configure,FOLDER,FLAGS). The variables only count for a new folder.
configure = $(if $(shell command -v ninja),CMAKE_GENERATOR=Ninja) \
	$(if $(shell command -v ccache),CMAKE_C_COMPILER_LAUNCHER=ccache CMAKE_CUDA_COMPILER_LAUNCHER=ccache) \
	cmake -S . -B $(1) --log-level=WARNING $(CMAKE_FLAGS) $(2)
compile = cmake --build $(1) --parallel $(JOBS)
cpu_tests = -DLACE_TESTS=ON -DLACE_CUDA=OFF
# Instrumented code draws false warnings from the compiler.
sanitizers = $(cpu_tests) -DLACE_WERROR=OFF -DLACE_SANITIZE=address,undefined,float-cast-overflow

.PHONY: all demo test sanitize test-threads lint fuzz test-gpu wheel test-wheel test-fresh test-neon
.PHONY: inference test-inference test-root names clean build-tools test-tools lint-tools fuzz-tools

all: build-tools
	@$(call configure,$(BUILD))
	$(call compile,$(BUILD)) --target lacenet lacenet_shared

demo: export LACENET_DEMO = 1
demo: all
	$(BUILD)/lacenet demo

# PyTorch is large, so it installs while the compiler works.
test: test-tools
	@$(call configure,$(BUILD),-DLACE_TESTS=ON)
	@scripts/install-packages.sh torch & $(call compile,$(BUILD)); built=$$?; wait $$! && exit $$built
	@scripts/run-tests.sh $(BUILD) tests

# The tests of the library and the program, under AddressSanitizer and UndefinedBehaviorSanitizer.
# The kernels get a third of their seeded cases, since each takes several times as long.
sanitize: test-tools
	@$(call configure,build-sanitize,$(sanitizers))
	@$(call compile,build-sanitize)
	@LACENET_TEST_ROUNDS=0.35 scripts/run-tests.sh build-sanitize tests/cli tests/fuzz

# One model serving many threads, under ThreadSanitizer.
test-threads: test-tools
	@$(call configure,build-threads,$(cpu_tests) -DLACE_WERROR=OFF -DLACE_SANITIZE=thread \
		-DCMAKE_BUILD_TYPE=Debug)
	@$(call compile,build-threads) --target test_threads
	build-threads/test_threads

lint: lint-tools
	@$(call configure,build-lint,$(cpu_tests))
	@scripts/lint.sh build-lint

# libFuzzer on each parser, or on those named, JOBS at a time. It resumes from build-fuzz/corpus.
fuzz: test-tools fuzz-tools
	@CC=clang-14 $(call configure,build-fuzz,$(sanitizers) -DCMAKE_C_FLAGS=-fsanitize=fuzzer-no-link)
	@$(call compile,build-fuzz) --target fuzzer fuzz_replay lacenet
	@PYTHONPATH=tests/cli .venv/bin/python tests/fuzz/campaign.py build-fuzz $(FUZZ_TARGETS) \
		--seconds $(FUZZ_SECONDS) --jobs $(JOBS)

test-gpu: test-tools
	@scripts/install-packages.sh torch
	@$(call configure,$(BUILD),-DLACE_TESTS=ON -DLACE_CUDA=ON)
	$(call compile,$(BUILD))
	scripts/test-gpu.sh $(BUILD)

# The library that only runs models. It needs a compiler, CMake, pkg-config and jansson.
inference:
	@$(call configure,build-inference,-DLACE_INFERENCE_ONLY=ON -DLACE_CUDA=OFF)
	@$(call compile,build-inference)

test-inference: test-tools all inference
	tests/inference.sh build-inference $(BUILD)

# The wheel to publish, in dist/.
wheel:
	scripts/build-wheel.sh $(CMAKE_FLAGS)

# What pip builds from a git URL, as it is and after auditwheel.
test-wheel: test-tools
	@scripts/install-packages.sh torch repair
	CMAKE_ARGS="$(CMAKE_FLAGS) -DLACE_CUDA=OFF" tests/wheel.sh

# The manual's first commands, in minimal Debian roots. The step "wheel" tries the one in dist/.
test-fresh:
	@scripts/install-packages.sh fresh
	tests/fresh.sh $(FRESH_STEPS)

# The NEON kernels, cross-compiled and run under qemu-user.
test-neon:
	tests/neon.sh

# The real ROOT reads networks trained here. Installs it with micromamba if python3 has none.
test-root: all
	LACENET_BUILD=$(BUILD) tests/root/with-root tests/root/check.py

# Rewrites the list of public names, after a change to them that was meant.
names: all test-tools
	LACENET_BUILD=$(BUILD) LACENET_UPDATE_NAMES=1 .venv/bin/pytest -q -rs tests/python/test_names.py

clean:
	rm -rf $(BUILD) build-sanitize build-threads build-lint build-fuzz build-wheel build-inference dist

test-tools lint-tools fuzz-tools: build-tools
build-tools test-tools lint-tools fuzz-tools:
	@scripts/install-packages.sh $(@:-tools=)
