BIN := .venv/bin
INPUTS := pyproject.toml constraints.txt scripts/environment.sh

.PHONY: demo test lint wheel docs manual studies benchmark calibration verify constraints

demo: .venv/.installed
	$(BIN)/bayeslogit demo -o reports/demo.html

test: .venv/.installed-dev
	scripts/chromium.sh
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadfile

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

wheel: .venv/.installed
	scripts/check_wheel.sh

docs: .venv/.installed-dev
	$(BIN)/mkdocs build --strict --quiet

manual: .venv/.installed-dev
	$(BIN)/python scripts/manual.py $(ONLY)

studies: .venv/.installed
	for study in models/[0-9]*.py; do $(BIN)/python $$study || exit 1; done

benchmark: .venv/.installed-benchmark
	$(BIN)/python benchmarks/run.py $(ONLY)

verify: .venv/.installed-dev
	$(BIN)/python -m verification

calibration: .venv/.installed-dev
	$(BIN)/python tests/calibration.py

constraints: .venv/.installed
	PATH=$$PATH:.tools/bin uv pip compile --quiet --python .venv --universal --no-header --no-annotate \
		pyproject.toml --all-extras --group dev --group benchmark -o constraints.txt

.venv/.installed: $(INPUTS)
	scripts/environment.sh .venv
	touch $@

.venv/.installed-%: $(INPUTS)
	scripts/environment.sh .venv $*
	touch $@
