CONDA ?= $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool) 2>/dev/null)) $(MAMBA_EXE) $(CONDA_EXE))
ENV := $(CURDIR)/.env
BIN := .env/bin
# By its address, as by its name it would bring a second spaCy, and an older Python with that.
SPACY_MODEL := https://conda.anaconda.org/conda-forge/noarch/spacy-model-en_core_web_lg-3.8.0-pyhd8ed1ab_0.conda

.PHONY: demo test lint notebooks env

demo: env
	$(BIN)/savqa demo

test: env
	$(BIN)/python -m compileall -q savqa ray_jobs
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses 2 --dist loadfile

lint: env
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

notebooks: env
	$(BIN)/python scripts/refresh_notebooks.py

env: .env/.installed

.env/.solved: environment.yml
	@test -n "$(CONDA)" || { echo "Install micromamba, mamba or conda first: https://conda-forge.org/download/"; exit 1; }
	rm -rf .env
	CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true "$(CONDA)" env create --prefix "$(ENV)" --file environment.yml
	"$(CONDA)" install --yes --prefix "$(ENV)" $(SPACY_MODEL)
	touch $@

.env/.installed: .env/.solved pyproject.toml
	$(BIN)/python -m pip install --quiet --editable .
	touch $@
