# The front door. Each target installs what it lacks, so they all work on a fresh machine.
BUILD ?= build
JOBS ?= $(shell nproc)
CMAKE_FLAGS ?=

.PHONY: all demo test lint sanitize test-neon test-root clean configure

all: configure
	cmake --build $(BUILD) --parallel $(JOBS) --target lacenet

configure:
	@scripts/install-packages.sh build
	@cmake -S . -B $(BUILD) $(CMAKE_FLAGS) --log-level=WARNING

demo: all
	$(BUILD)/lacenet demo

test:
	@scripts/install-packages.sh build test
	@cmake -S . -B $(BUILD) -DLACE_TESTS=ON $(CMAKE_FLAGS) --log-level=WARNING
	cmake --build $(BUILD) --parallel $(JOBS)
	@scripts/run-tests.sh $(BUILD)

# The same tests under AddressSanitizer and UndefinedBehaviorSanitizer.
sanitize:
	$(MAKE) test BUILD=build-sanitize \
		CMAKE_FLAGS="-DLACE_CUDA=OFF -DLACE_SANITIZE=address,undefined $(CMAKE_FLAGS)"

lint:
	@scripts/install-packages.sh build test lint
	@cmake -S . -B $(BUILD) -DLACE_TESTS=ON $(CMAKE_FLAGS) --log-level=WARNING
	scripts/lint.sh $(BUILD)

test-neon:
	tests/neon.sh

clean:
	rm -rf $(BUILD) build-sanitize
