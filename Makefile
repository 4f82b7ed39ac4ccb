# Each target installs what it needs and nothing more. docs/internals/development.md describes them.

TOOLS := scripts/with-tools.sh
CARGO := $(TOOLS) cargo
TARGET := $(or $(CARGO_TARGET_DIR),target)
PROGRAMS := --package db2stream --package db2-sim --package harness
LARGE_BROKER := KAFKA_JAVA_OPTIONS='-Xms1g -Xmx1g -XX:+UseSerialGC' scripts/with-kafka.sh
PYTHON_TOOL = $(TOOLS) sh -c 'exec "$$TEST_PYTHON" -m "$$@"' --

.PHONY: help build demo test lint replay conformance takeover bench chaos scale peer suite failover aged-offsets audit lakehouse
.PHONY: jdbc-sink package check-package image chart check-image toolchain release-programs debug-programs
.NOTPARALLEL:

help:
	@echo 'make build                   db2stream, db2-sim and harness in target/release'
	@echo 'make demo [BOOTSTRAP=H:P]    simulator, connector and broker, with events on the screen'
	@echo 'make test [ARGS=...]         all tests, with the real driver and a real Kafka'
	@echo 'make lint                    rustfmt, clippy, shellcheck, ruff, mypy, hadolint, actionlint and the compose files'
	@echo 'make package                 a tarball in target/package'
	@echo 'make check-package           the main job from that tarball, and from cargo install --git'
	@echo 'make image [IMAGE=NAME]      an image, with podman or docker; VARIANT=driver adds the driver of IBM'
	@echo 'make chart [IMAGE=NAME]      the Helm chart in target/package'
	@echo 'make check-image             the pods of the chart as containers, through a crash and an upgrade'
	@echo 'make -s replay SCENARIO=DIR  the records of one conformance scenario'
	@echo 'make conformance DIR=DIR     every scenario under DIR, judged by its compare.py'
	@echo 'make bench [ARGS=...]        throughput, CPU and memory beside the floor'
	@echo 'make chaos [SEEDS=N|SEED=N]  a bank under seeded faults, checked against its own log'
	@echo 'make scale [ARGS=...]        time and memory under large transactions, tables and backlogs'
	@echo 'make takeover DIR=DIR        every recorded crash of Debezium under DIR, continued'
	@echo 'make peer [ARGS=...]         the same load through Debezium on Kafka Connect, compared'
	@echo 'make suite [ARGS=...]        the tests of Debezium on the simulator, with Debezium and with db2stream'
	@echo 'make failover [ARGS=...]     a cluster under load loses a worker'
	@echo 'make aged-offsets [ARGS=...] a takeover after a million commits to the offsets topic'
	@echo 'make audit [ARGS=...]        db2stream verify on large tables'
	@echo 'make lakehouse [ARGS=...]    changes through Kafka into lakehouse tables'
	@echo 'make jdbc-sink               a copy in PostgreSQL, through the JDBC sink of Debezium'

toolchain:
	@scripts/setup.sh build

# Always all three: another set of packages has other features, and so compiles dependencies again.
build: toolchain
	RUSTC_WORKSPACE_WRAPPER=scripts/thin-lto-for-tools.sh $(CARGO) build --locked --release $(PROGRAMS)

debug-programs: toolchain
	@$(CARGO) build --locked $(PROGRAMS) >&2
	@DB2STREAM=$(TARGET)/debug/db2stream scripts/setup.sh driver

demo: debug-programs
	@$(TARGET)/debug/harness demo $(if $(BOOTSTRAP),--bootstrap "$$BOOTSTRAP")

test: toolchain
	$(CARGO) build --locked --workspace --all-targets
	@DB2STREAM=$(TARGET)/debug/db2stream scripts/setup.sh driver registry python locales connect suite deployment
	scripts/with-kafka.sh --secure cargo test --locked --workspace --no-fail-fast $(ARGS)

lint: toolchain
	@scripts/setup.sh lint compose actionlint
	$(CARGO) fmt --all --check
	$(CARGO) clippy --locked --workspace --all-targets -- -D warnings
	shellcheck --external-sources .ci/run $$(git ls-files '*.sh')
	@$(PYTHON_TOOL) ruff check .
	@$(PYTHON_TOOL) ruff format --check .
	@$(PYTHON_TOOL) mypy --ignore-missing-imports $$(git ls-files '*.py')
	@$(TOOLS) sh -c 'exec "$${TEST_PYTHON%/*}/hadolint" Dockerfile scripts/image/Dockerfile'
	@$(TOOLS) sh -c 'exec "$$ACTIONLINT" .github/workflows/*.yaml'
	@DB2_LICENSE=unused DB2_PASSWORD=unused PIP_INDEX_URL=unused $(TOOLS) sh -c 'exec "$$DOCKER_COMPOSE" config --quiet'
	@PIP_INDEX_URL=unused $(TOOLS) sh -c 'exec "$$DOCKER_COMPOSE" --file compose.demo.yaml config --quiet'

package: build
	@packaging/pack.sh $(TARGET)/release/db2stream $(TARGET)/package

check-package: package
	$(CARGO) build --locked --workspace --all-targets
	@DB2STREAM=$(TARGET)/debug/db2stream scripts/setup.sh driver deployment
	packaging/check-release.sh $(TARGET)/release/db2stream

# packaging/image.sh lists its variables, which reach it through the environment.
image:
	@packaging/image.sh $(ARGS)

chart:
	@packaging/chart.sh $(TARGET)/package

check-image: release-programs
	@packaging/check-image.sh $(TARGET)/release $(ARGS)

# The folders reach the shell through the environment, so their names may hold any character.
replay: debug-programs
	@scripts/with-kafka.sh $(TARGET)/debug/harness replay $(ARGS) -- "$${SCENARIO:?name a scenario folder}"

conformance: debug-programs
	@scripts/with-kafka.sh $(TARGET)/debug/harness conformance $(ARGS) -- "$${DIR:?name a folder of scenarios}"

# IBM's driver remembers each server that it has met, and starts slower and larger after the tests' thousands.
bench scale: export XDG_DATA_HOME := $(abspath $(TARGET))/measured-driver

bench: release-programs
	@scripts/setup.sh connect peer
	@$(LARGE_BROKER) $(TARGET)/release/harness bench --report $(TARGET)/bench.json $(ARGS)

release-programs:
	@$(MAKE) --silent build >&2
	@DB2STREAM=$(TARGET)/release/db2stream scripts/setup.sh driver kafka

chaos: release-programs
	@$(TOOLS) $(TARGET)/release/harness chaos --logs $(TARGET)/chaos \
		$(if $(SEED),--first "$$SEED" --seeds 1,$(if $(SEEDS),--seeds "$$SEEDS")) $(ARGS)

aged-offsets: release-programs
	@$(LARGE_BROKER) $(TARGET)/release/harness aged-offsets $(ARGS)

scale: release-programs
	@$(LARGE_BROKER) $(TARGET)/release/harness scale $(ARGS)

takeover: debug-programs
	@scripts/with-kafka.sh $(TARGET)/debug/harness takeover $(ARGS) -- "$${DIR:?name a folder of scenarios}"

peer: release-programs
	@scripts/setup.sh connect peer
	@$(LARGE_BROKER) $(TARGET)/release/harness peer $(ARGS)

suite: debug-programs
	@scripts/setup.sh kafka suite
	@$(TOOLS) $(TARGET)/debug/harness suite --logs $(TARGET)/suite $(ARGS)

failover audit: release-programs
	@$(LARGE_BROKER) $(TARGET)/release/harness $@ $(ARGS)

lakehouse: debug-programs
	@scripts/setup.sh connect lakehouse
	@scripts/with-kafka.sh $(TARGET)/debug/harness lakehouse $(ARGS)

jdbc-sink: debug-programs
	@scripts/setup.sh connect jdbc_sink
	@scripts/with-kafka.sh $(TARGET)/debug/harness jdbc-sink
