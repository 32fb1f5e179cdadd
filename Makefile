# `demo` and `test` need Rust, C and C++ compilers and Perl, and Node 20 for a binary that has the console. The other targets also need Python 3.11, and say what else.

CARGO_TARGET_DIR ?= $(CURDIR)/target
# Python environments and benchmark data.
CACHE ?= $(CARGO_TARGET_DIR)
export CARGO_TARGET_DIR
export WEIR_BIN ?= $(CARGO_TARGET_DIR)/debug/weir

# Always the whole workspace: building one crate by name would pick other features, and build the libraries again.
ALL = --workspace --locked
VENV = $(CACHE)/venv
PYTEST = $(VENV)/bin/pytest -q
# Airflow pins most of what it uses, so it has an environment of its own.
AIRFLOW = $(CACHE)/airflow-venv
AZURITE = $(CACHE)/azurite
export KAFKA_JARS = $(CACHE)/kafka

CONSOLE = console/dist/index.html
# Without Node everything else still works, and the binary says that it has no console.
ANY_CONSOLE = $(if $(shell command -v npm),$(CONSOLE))

.PHONY: build release dist console demo test tools kind-up lint fuzz generate bench
.PHONY: test-corpora test-servers test-connectors test-operators test-kafka test-spark test-orchestration
.PHONY: test-imports test-console test-monitoring test-cluster test-campaign
.PHONY: test-docs test-stored test-dist test-install

build: $(ANY_CONSOLE)
	cargo build $(ALL)

release: $(ANY_CONSOLE)
	cargo build $(ALL) --release

# Needs Node and `helm`.
dist: $(CONSOLE) release
	rm -rf dist
	WEIR_BIN=$(CARGO_TARGET_DIR)/release/weir packaging/pack.sh dist

console: $(CONSOLE)

# Needs Docker, kind, kubectl and helm.
kind-up:
	kind/up.sh

demo: build
	@config/demo/run.sh

test: $(ANY_CONSOLE)
	cargo test $(ALL)

# Fetches what the suites below would each fetch for themselves.
tools: $(VENV)/ready $(VENV)/spark $(AIRFLOW)/ready $(KAFKA_JARS)/ready $(AZURITE)/ready

# Needs `minio` and `tshark` on the PATH. CORPORA is a folder that holds csv-spectrum, JSONTestSuite, parquet-testing,
# arrow-testing and pcapng-test-generator.
test-corpora: build $(VENV)/ready
	WEIR_CORPORA=$(abspath $(CORPORA)) cargo test $(ALL) --test formats -- --ignored
	WEIR_CORPORA=$(abspath $(CORPORA)) $(PYTEST) tests/formats

# Needs `minio` and `strace` on the PATH, and root.
test-servers: build $(VENV)/ready
	$(PYTEST) tests/servers tests/queries

# Needs `minio` and `mosquitto` on the PATH, PostgreSQL 15, Node, Java 17, Maven, and root.
test-connectors: build $(VENV)/ready $(KAFKA_JARS)/ready $(AZURITE)/ready
	PATH=$(AZURITE)/node_modules/.bin:$$PATH $(PYTEST) tests/connectors

test-operators: build $(VENV)/ready
	WEIR_PYTHON=$(VENV)/bin/python cargo test $(ALL) --lib -- --ignored
	$(PYTEST) tests/operators

# Needs Java 17 and Maven.
test-kafka: build $(VENV)/ready $(KAFKA_JARS)/ready
	$(PYTEST) tests/kafka

# Needs Java 17 and Maven.
test-spark: build $(VENV)/spark
	$(PYTEST) tests/spark

# Needs `minio` on the PATH. CORPORA is a folder that holds Argo's schemas. The environment may have been made from
# another clone, so this one's package comes first.
test-orchestration: build $(AIRFLOW)/ready
	PYTHONPATH=$(CURDIR)/integrations/airflow/src WEIR_CORPORA=$(abspath $(CORPORA)) $(AIRFLOW)/bin/pytest -q tests/orchestration

# Needs `minio` on the PATH, PostgreSQL 15, Java 17, Maven, and CORPORA.
test-imports: build $(VENV)/ready $(KAFKA_JARS)/ready
	WEIR_CORPORA=$(abspath $(CORPORA)) $(PYTEST) tests/imports

# Needs `minio` and `chromium` on the PATH, Node, PostgreSQL 15, Java 17 and Maven.
test-console: $(CONSOLE) build $(VENV)/ready $(KAFKA_JARS)/ready
	$(PYTEST) tests/console

# Needs `prometheus` and `promtool` on the PATH.
test-monitoring: build $(VENV)/ready
	$(PYTEST) tests/monitoring

test-docs: build $(VENV)/ready
	$(PYTEST) tests/docs

# Needs PostgreSQL 15, Java 17 and Maven.
test-stored: build $(VENV)/ready $(KAFKA_JARS)/ready
	$(PYTEST) tests/stored

# Needs Node and `helm`.
test-dist: $(CONSOLE) build $(VENV)/ready
	$(PYTEST) tests/install

# Needs `git` and `curl`, and no Python. It compiles the last commit once more; INSTALL has options for cargo, such as --debug.
test-install:
	tests/install/from_git.sh $(INSTALL)

# Needs `minio` and `chromium` on the PATH, Java 17, Maven, and what kind/local-cluster.sh does.
test-cluster: build $(VENV)/ready $(KAFKA_JARS)/ready
	PATH=$(VENV)/bin:$$PATH tests/cluster/run.sh -q

# The cluster's faults, for half an hour or for SECONDS.
test-campaign: build $(VENV)/ready $(KAFKA_JARS)/ready
	PATH=$(VENV)/bin:$$PATH CAMPAIGN_SECONDS=$(or $(SECONDS),1800) tests/cluster/run.sh -qs tests/cluster/test_campaign.py

# Needs Node, `cargo-deny` and `actionlint`.
lint: $(VENV)/ready $(AIRFLOW)/ready $(CONSOLE)
	cargo fmt --all --check
	cargo clippy $(ALL) --all-targets --all-features -- -D warnings
	cargo deny --locked check licenses sources bans
	actionlint
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(AIRFLOW)/bin/mypy --config-file integrations/airflow/pyproject.toml
	npm --prefix console run --silent lint

# Needs a C++ compiler. Each of TARGETS runs for SECONDS, and what it finds is kept in $(CACHE)/fuzz.
fuzz:
	RUSTC_WORKSPACE_WRAPPER=$(CURDIR)/formats/fuzz/instrument.sh cargo build $(ALL) --release --features libfuzzer --bin weir-fuzz
	for target in $(or $(TARGETS),csv json framing kdb); do \
		mkdir -p $(CACHE)/fuzz/$$target && TARGET=$$target CORPUS=$(CACHE)/fuzz/$$target $(CARGO_TARGET_DIR)/release/weir-fuzz \
		-max_total_time=$(or $(SECONDS),600) -timeout=10 -artifact_prefix=$(CACHE)/fuzz/$$target- $(CACHE)/fuzz/$$target || exit; \
	done

# Writes the files that come from the Rust types.
generate:
	WEIR_GENERATE=1 cargo test $(ALL) current

# BENCH picks parts and options, such as "speed --scale 0.1". The Kafka parts need a JDK 17 and Maven, `files` tshark,
# and `connectors` and `large` PostgreSQL 15 and Mosquitto with its clients.
bench: $(VENV)/ready $(KAFKA_JARS)/ready
	cargo build $(ALL) --release --bins --examples
	WEIR_BIN=$(CARGO_TARGET_DIR)/release/weir WEIR_DISCARD=$(CARGO_TARGET_DIR)/release/examples/discard PYTHONPATH=tests \
		$(VENV)/bin/python bench/run.py --work $(CACHE)/bench $(BENCH)

$(VENV)/ready: tests/requirements.txt bench/requirements.txt
	python3 -m venv $(VENV)
	$(VENV)/bin/pip install -q $(addprefix -r ,$^)
	touch $@

$(VENV)/spark: tests/spark/requirements.txt $(VENV)/ready
	$(VENV)/bin/pip install -q -r $<
	touch $@

console/node_modules/.package-lock.json: console/package-lock.json
	npm --prefix console ci --silent --no-audit --no-fund --ignore-scripts

$(CONSOLE): console/node_modules/.package-lock.json $(shell find console/src console/public console/*.* -type f ! -name '*.d.ts' 2>/dev/null)
	npm --prefix console run --silent build

$(KAFKA_JARS)/ready: tests/kafka/pom.xml
	rm -rf $(KAFKA_JARS)
	mvn -q -f $< dependency:copy-dependencies -DoutputDirectory=$(KAFKA_JARS)
	touch $@

$(AZURITE)/ready:
	npm install --silent --no-audit --no-fund --ignore-scripts --prefix $(AZURITE) azurite@3.35.0
	touch $@

$(AIRFLOW)/ready: tests/orchestration/requirements.txt integrations/airflow/pyproject.toml
	python3 -m venv $(AIRFLOW)
	$(AIRFLOW)/bin/pip install -q -r $<
	touch $@
