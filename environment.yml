name: savqa
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  # No build is named: the solver takes the CUDA one where it finds an NVIDIA driver.
  - pytorch=2.13
  - numpy=2.5
  - safetensors=0.8
  - filelock>=4.2,<5
  - spacy=3.8
  - spacy-model-en_core_web_lg=3.8
  - transformers=5
  - h5py=3
  - pytorch_geometric=2
  - optuna=4
  - typer=0.27
  - rich=15
  - matplotlib-base=3.11
  - networkx=3
  - scipy=1.18
  - pillow
  - psutil=7
  - threadpoolctl=3
  - jupyterlab=4.6
  - papermill=2.7
  - ipywidgets=8
  - nbconvert-core=7
  - mistune=3
  - pytest=9
  - ruff=0.16
  - pip
  - pip:
      - ray[default,train,tune]==2.61.0
      - mlflow==3.19.0
      - ijson==3.*  # conda-forge's lacks the C parser
      - latex2mathml==3.*
      - import-linter==2.18
      - mypy==2.3.*
