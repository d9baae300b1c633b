# `make demo`, `make test` and `make install` each set up all that they need. Run them with sudo.

PREFIX ?= /usr/local
HOME_DIR := $(PREFIX)/lib/tandem
BUILD := build
VENV := $(BUILD)/venv
PIP := pip install --quiet --disable-pip-version-check
SURICATA_HEADERS := $(CURDIR)/$(BUILD)/suricata/headers
LINK_SURICATA := ln -sfn "$(CURDIR)/$(BUILD)/suricata/root" $(VENV)/libexec/tandem/suricata/root
MESON_SETUP = meson setup --libexecdir libexec -Dsuricata_source="$(SURICATA_HEADERS)" \
	-Ddpdk_source="$(CURDIR)/$(BUILD)/headers/dpdk"
# Clang's intrinsics headers leave out what the target lacks when __SCE__ is defined. That, and the
# budget of the analyzer's shallow mode, more than halve the time. Click's headers need them all,
# and so do the files in WITH_AVX2.
WITH_AVX2 := dataplane/lib/match/substring.c
TIDY := clang-tidy --quiet $(addprefix --extra-arg=,-fno-caret-diagnostics -D__SCE__ \
	-Xclang -analyzer-config -Xclang max-nodes=75000)
JS_TOOLS := $(BUILD)/js/node_modules/.bin
# `tandem down` waits until its processes are collected, and some hosts' init takes seconds.
RUN_TESTS := tini -s -- $(VENV)/bin/pytest
CHAIN_TESTS := tests/system tests/integration --ignore tests/integration/fuzz
AGAIN := --no-print-directory -o packages -o test-packages
BESIDE = nice -n 10 $(MAKE) $(AGAIN) -o build --keep-going
# Line numbers are all that a sanitizer's report needs, and they are quicker to make.
SANITIZED := -Doptimization=1 -Ddebug=false -Db_sanitize=address,undefined -Db_lundef=false \
	-Db_lto=false
# DPDK includes every intrinsic, which takes GCC 0.3 s a file, but uses none past SSE 4.2.
GCC_FOR_TESTS := -g1 -D_X86INTRIN_H_INCLUDED -include nmmintrin.h
# GCC warns that ThreadSanitizer ignores fences. Ours only keep a wake-up from being lost.
THREADS := $(filter-out -Db_sanitize=%,$(SANITIZED)) -Db_sanitize=thread \
	-Dc_args='$(GCC_FOR_TESTS) -Wno-tsan'
C_FILES := $(shell find dataplane -name '*.[ch]' -o -name '*.cc' -o -name '*.hh')
SCRIPTS := .ci/run $(addprefix vm-images/guest/,boot init provision) \
	$(wildcard scripts/* packaging/p*) \
	$(shell grep -rlE '^.!/bin/(ba)?sh' vm-images/appliance vm-images/vagrant)

# Debian's Python and tools, whatever else is on the PATH.
export PATH := /usr/sbin:/usr/bin:/sbin:/bin:$(PATH)
# Meson uses ccache where it is installed. With these, all checkouts share what it has compiled.
export CCACHE_BASEDIR := $(CURDIR)
export CCACHE_NOHASHDIR := true
# Or each of the tests' processes would compile its modules again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: build demo test install uninstall clean packages test-packages native lint format \
	test-c test-python deb test-installs images demo-stop demo-cluster appliance box test-appliance \
	test-unit test-chains test-fuzz test-programs fuzzers fuzz soak sanitized lint-js test-libvirt
.NOTPARALLEL:

# Python compiles its modules at every start where it may not write beside them.
build: native $(VENV)/.run
	$(VENV)/bin/python -m compileall -q appliance ovs webui
	meson install -C $(BUILD)/native --quiet --no-rebuild --destdir "$(CURDIR)/$(VENV)"
	$(LINK_SURICATA)

demo: build
	$(VENV)/bin/python examples/demo.py

demo-cluster: build
	scripts/install-packages --cluster
	$(VENV)/bin/python examples/demo_cluster.py

demo-stop:
	$(VENV)/bin/python examples/demo.py --stop

# Tests of chains often wait. The checks that start no chain take the CPU time that they leave.
test: test-packages
	$(MAKE) $(AGAIN) $(VENV)/.test $(BUILD)/js/.installed & \
		$(MAKE) $(AGAIN) native; status=$$?; wait $$! && exit $$status
	$(MAKE) $(AGAIN) test-programs
	$(BESIDE) test-c lint >$(BUILD)/checks-1.log 2>&1 & first=$$!; \
		$(BESIDE) test-unit test-fuzz >$(BUILD)/checks-2.log 2>&1 & second=$$!; \
		$(MAKE) $(AGAIN) -o test-programs test-chains; status=$$?; \
		wait $$first || status=1; wait $$second || status=1; \
		cat $(BUILD)/checks-[12].log; exit $$status

# It needs no root. Suricata is only unpacked, for the tables that classify rules.
test-unit: $(VENV)/.test
	scripts/fetch-suricata $(BUILD)/suricata
	mkdir -p $(VENV)/libexec/tandem/suricata
	test -e $(VENV)/libexec/tandem/suricata/root || $(LINK_SURICATA)
	$(VENV)/bin/pytest --numprocesses auto --maxprocesses 4 tests/unit $(PYTEST)

test-chains: test-programs
	$(RUN_TESTS) -m alone $(CHAIN_TESTS)
	$(RUN_TESTS) -m 'not alone' --numprocesses 4 --dist loadfile --no-loadscope-reorder $(CHAIN_TESTS)

test-fuzz: build fuzzers $(VENV)/.test
	$(VENV)/bin/pytest tests/integration/fuzz

# A virtual environment of its own, so that Tandem and the host's Python leave each other alone.
install: native
	python3 -m venv "$(HOME_DIR)"
	"$(HOME_DIR)"/bin/$(PIP) -r requirements/run.txt
	"$(HOME_DIR)"/bin/$(PIP) --no-build-isolation --no-deps --force-reinstall .
	meson install -C $(BUILD)/native --quiet --no-rebuild --destdir "$(HOME_DIR)"
	scripts/copy-root $(BUILD)/suricata/root "$(HOME_DIR)/libexec/tandem/suricata/root"
	test -d /var/lib/tandem-sockets || install -d -m 755 /var/lib/tandem-sockets
	install -D -m 644 -t "$(PREFIX)/share/tandem/monitoring" packaging/monitoring/*
	mkdir -p "$(PREFIX)/bin"
	ln -sf "$(HOME_DIR)/bin/tandem" "$(PREFIX)/bin/tandem"

images: build
	scripts/install-packages --images
	$(VENV)/bin/tandem images build

deb: native $(VENV)/.run
	scripts/build-deb $(BUILD)

appliance box: build deb
	scripts/install-packages --images --appliance $(if $(filter box,$@),--vagrant)
	$(VENV)/bin/tandem images build --out $(BUILD)/images
	$(VENV)/bin/python -m appliance.images.publish $(if $(filter box,$@),--box) \
		$(BUILD)/tandem_*_amd64.deb $(BUILD)/images $(BUILD)/appliance

# Boots the image and the box, under a libvirt of its own.
test-appliance: box $(VENV)/.test
	$(VENV)/bin/pytest tests/system/boot $(PYTEST)

# Puts a guest of libvirt's behind a chain, and restarts it.
test-libvirt: test-packages build $(VENV)/.test
	scripts/install-packages --images --vagrant
	$(RUN_TESTS) tests/system/boot/test_protected_vm.py $(PYTEST)

uninstall:
	rm -rf "$(HOME_DIR)" "$(PREFIX)/bin/tandem" "$(PREFIX)/share/tandem"

clean:
	rm -rf $(BUILD) tandem.egg-info

# Suricata comes while the packages install. If that fails, perhaps for want of one of them, the
# second try says why. A build folder that was set up for other headers is made anew. One
# that is older than the list of the library's files has meson look at that again.
packages:
	scripts/fetch-suricata $(BUILD)/suricata 2>/dev/null & \
		scripts/install-packages && scripts/fetch-headers $(BUILD)/headers; \
		status=$$?; wait; exit $$status
	scripts/fetch-suricata $(BUILD)/suricata
	@for folder in $(addprefix $(BUILD)/,native sanitized threads fuzz); do \
		grep -qsF "$(SURICATA_HEADERS)" $$folder/meson-private/cmd_line.txt || rm -rf $$folder; \
		test ! -f $$folder/build.ninja || find dataplane/lib dataplane/tests -type d \
			-newer $$folder/build.ninja -exec touch -c $$folder/meson-private/coredata.dat ';'; \
	done

test-packages: packages
	scripts/install-packages --test

native: packages
	test -f $(BUILD)/native/build.ninja || $(MESON_SETUP) --prefix / $(BUILD)/native dataplane
	ninja -C $(BUILD)/native

$(VENV)/.run: requirements/run.txt pyproject.toml
	python3 -m venv $(VENV)
	$(VENV)/bin/$(PIP) -r requirements/run.txt
	$(VENV)/bin/$(PIP) --no-build-isolation --no-deps --editable .
	touch $@

$(VENV)/.test: requirements/test.txt $(VENV)/.run
	$(VENV)/bin/$(PIP) --no-compile -r requirements/test.txt
	touch $@

$(BUILD)/js/.installed: package.json package-lock.json | test-packages
	install -D -m 644 -t $(@D) $^
	cd $(@D) && npm ci --include=dev --ignore-scripts --no-audit --no-fund --no-update-notifier
	touch $@

sanitized: test-packages
	test -f $(BUILD)/sanitized/build.ninja || $(MESON_SETUP) $(SANITIZED) -Dtests=true \
		-Dc_args='$(GCC_FOR_TESTS)' $(BUILD)/sanitized dataplane

lint-js: $(BUILD)/js/.installed
	$(JS_TOOLS)/biome ci --error-on-warnings --colors=off
	$(JS_TOOLS)/tsc

lint: test-packages $(VENV)/.test sanitized lint-js
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/lint-imports --no-cache --no-logo
	$(VENV)/bin/mypy
	shellcheck -x $(SCRIPTS)
	clang-format --dry-run --Werror $(C_FILES)
	ninja -C $(BUILD)/sanitized build.ninja
	printf '%s\n' $(filter-out %.bpf.c $(WITH_AVX2),$(filter %.c,$(C_FILES))) | \
		scripts/tidy $(BUILD) $(TIDY)
	$(filter-out %__SCE__,$(TIDY)) -p $(BUILD)/sanitized $(WITH_AVX2)
	$(TIDY) $(filter %.bpf.c,$(C_FILES)) -- -target bpf -idirafter /usr/include/$$(gcc -print-multiarch)
ifdef TANDEM_FASTCLICK
	$(filter-out %__SCE__,$(TIDY)) $(filter %.cc,$(C_FILES)) -- \
		-std=gnu++17 -DCLICK_USERLEVEL -DHAVE_CONFIG_H \
		-isystem "$(TANDEM_FASTCLICK)/include" $$(pkg-config --cflags libdpdk | sed 's/-I/-isystem /g')
else
	@echo "clang-tidy skips the Click elements: TANDEM_FASTCLICK is not set"
endif

format: test-packages $(VENV)/.test $(BUILD)/js/.installed
	$(VENV)/bin/ruff check --fix-only
	$(VENV)/bin/ruff format
	clang-format -i $(C_FILES)
	$(JS_TOOLS)/biome check --write

# ThreadSanitizer has a build of its own, of one test. GCC 12's cannot start where the kernel
# randomizes addresses widely.
test-c: sanitized
	meson test -C $(BUILD)/sanitized --print-errorlogs --suite unit
	test -f $(BUILD)/threads/build.ninja || $(MESON_SETUP) $(THREADS) -Dtests=true \
		$(BUILD)/threads dataplane
	meson test -C $(BUILD)/threads --print-errorlogs --wrapper 'setarch -R' shard_threads

fuzzers: test-packages
	test -f $(BUILD)/fuzz/build.ninja || CC='ccache clang' $(MESON_SETUP) $(SANITIZED) -Dfuzzers=true \
		-Dc_args='-g1 -fsanitize=fuzzer-no-link' $(BUILD)/fuzz dataplane
	ninja -C $(BUILD)/fuzz fuzzers

fuzz: build fuzzers $(VENV)/.test
	TANDEM_FUZZ_SECONDS=600 $(VENV)/bin/pytest -rP --numprocesses auto tests/integration/fuzz

soak: test-packages build $(VENV)/.test
	TANDEM_SOAK_MINUTES=20 $(RUN_TESTS) -s tests/system/faults/test_soak.py

test-programs: test-packages build $(VENV)/.test $(BUILD)/js/.installed
	ninja -C $(BUILD)/native test-programs

test-python: test-programs fuzzers
ifdef PYTEST
	$(RUN_TESTS) $(PYTEST)
else
	$(MAKE) $(AGAIN) test-unit test-fuzz test-chains
endif

# Installs the last commit by pip and as a .deb, in fresh roots of Debian 12 and 13, and
# updates Suricata in those and in the checkout.
test-installs: test-packages build $(VENV)/.test
	$(VENV)/bin/pytest tests/system/fresh $(PYTEST)
