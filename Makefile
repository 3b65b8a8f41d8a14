PYTHON ?= python3
BIN := .venv/bin
PHOTO = $$($(BIN)/python -c "import skimage.data as d; print(d.data_dir)")/coffee.png

.PHONY: setup demo test wheel peers benchmarks

setup: .venv/.installed

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --upgrade pip
	$(BIN)/pip install --editable '.[train,classical,hub,openvino,cluster,dev]'
	touch $@

demo: setup
	@$(BIN)/boxwright demo $(if $(DATA),"$$DATA",--photo "$(PHOTO)")

test: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/pytest

# Builds the wheel, and trains and predicts with it in an empty environment.
wheel: setup
	$(BIN)/python .ci/check_wheel.py

# The peers get an environment of their own: none is a dependency of boxwright.
peers: .venv-peers/.installed

.venv-peers/.installed: benchmarks/peers.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --requirement benchmarks/peers.txt
	# Several packages write the cv2 folder, and the benchmarks need contrib's copy.
	.venv-peers/bin/pip install --force-reinstall --no-deps opencv-contrib-python-headless
	touch $@

benchmarks: setup peers
	$(BIN)/python -m benchmarks $(ONLY)
