PYTHON ?= python3
BIN := .venv/bin
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
APT_INSTALL = $(SUDO) apt-get update -qq && $(SUDO) apt-get install -y -qq

# The tests start hundreds of processes, and each would compile the sources again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint chaos bench install redis luacheck browser lock

demo: install ## Run the main job on the small models
	$(BIN)/recallq demo --profile lite

test: install browser ## The tests, on a real Redis, real workers and real models
	$(BIN)/pytest -n 3 --dist loadfile

lint: install luacheck
	luacheck -q client/recallq/store/lua
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

chaos: install ## A short run under faults
	$(BIN)/python -m chaos

bench: install .venv-peers/installed ## See docs/benchmarks.md; SETS=folder adds the public sets
	$(BIN)/python -m benchmarks $(if $(SETS),--sets $(SETS))

install: redis .venv/installed

redis:
	@command -v redis-server >/dev/null || command -v valkey-server >/dev/null || \
	if command -v apt-get >/dev/null; then $(APT_INSTALL) redis-server; \
	elif command -v dnf >/dev/null; then $(SUDO) dnf install -y valkey || $(SUDO) dnf install -y redis; \
	elif command -v pacman >/dev/null; then $(SUDO) pacman -S --noconfirm valkey; \
	elif command -v brew >/dev/null; then brew install redis; \
	else echo "Install Redis 7+ or Valkey, then run make again." >&2; exit 1; fi
	@{ redis-server --version; valkey-server --version; } 2>/dev/null | grep -Eqv ' v=[1-6]\.' || { \
	echo "$$(redis-server --version | cut -d' ' -f1-3) is too old. Install Redis 7+ or Valkey, then run make again:" \
	"'brew install redis', 'conda install -c conda-forge redis-server', or https://redis.io/downloads" >&2; exit 1; }

luacheck:
	@command -v luacheck >/dev/null || \
	if command -v apt-get >/dev/null; then $(APT_INSTALL) lua-check; \
	elif command -v pacman >/dev/null; then $(SUDO) pacman -S --noconfirm luacheck; \
	elif command -v brew >/dev/null; then brew install luacheck; \
	else echo "Install luacheck, as with 'luarocks install luacheck', then run make again." >&2; exit 1; fi

browser: # for the inspector's tests
	@command -v chromium >/dev/null || command -v chromium-browser >/dev/null || command -v google-chrome >/dev/null || \
	if command -v apt-get >/dev/null; then $(APT_INSTALL) chromium; \
	elif command -v dnf >/dev/null; then $(SUDO) dnf install -y chromium; \
	elif command -v pacman >/dev/null; then $(SUDO) pacman -S --noconfirm chromium; \
	else echo "The inspector's tests need chromium or google-chrome on PATH." >&2; fi

$(BIN)/uv:
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || { $(APT_INSTALL) python3-venv; }
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q uv

.venv/installed: pyproject.toml requirements-dev.lock | $(BIN)/uv
	$(BIN)/uv pip install -q --compile-bytecode -p .venv -r requirements-dev.lock -e .
	@touch $@

.venv-peers/installed: benchmarks/requirements.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/python -m pip install -q -r $<
	@touch $@

lock: | $(BIN)/uv ## Pin the dependencies again
	$(BIN)/uv pip compile -q --universal --no-header --no-annotate pyproject.toml -o requirements.lock
	$(BIN)/uv pip compile -q --universal --no-header --no-annotate pyproject.toml --group dev \
		-c requirements.lock -o requirements-dev.lock
