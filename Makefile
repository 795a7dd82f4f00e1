PYTHON ?= python3
BIN := .venv/bin
SITE := import site; print(site.getsitepackages()[0])
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist worksteal

.PHONY: install demo lint test test-full browser

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/reelfuse demo

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The UI tests take Chromium from PATH, or else Playwright's own build.
browser: install
	@if command -v chromium >/dev/null; then :; \
	elif [ "$$(id -u)" = 0 ] && [ -f /etc/debian_version ] && ! grep -qi ubuntu /etc/os-release; then \
		apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq chromium; \
	else $(BIN)/playwright install chromium; fi

test: lint browser
	$(PYTEST)

# The heavy extras go in a layer of their own, so that the other tests run on the default install.
.venv/extras/installed: .venv/installed
	$(PYTHON) -m venv --clear .venv/extras
	$(BIN)/python -c '$(SITE)' > "$$(.venv/extras/bin/python -c '$(SITE)')/default.pth"
	.venv/extras/bin/python -m pip install --editable '.[tfhub,liteflownet,int8,ray,s3]'
	touch $@

# The S3 server that the tests start.
.venv/seaweedfs/bin/weed: | .venv/installed
	micromamba create --yes --quiet --prefix $(CURDIR)/.venv/seaweedfs --channel conda-forge seaweedfs

test-full: lint browser .venv/extras/installed .venv/seaweedfs/bin/weed
	$(PYTEST) -m 'not live and not extras'
	.venv/extras/bin/python -m pytest -m extras tests/pipelines/encoders
	.venv/extras/bin/python -m pytest -m extras --ignore tests/pipelines/encoders
