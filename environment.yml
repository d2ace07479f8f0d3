name: savqa
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.14  # Ray and h5py have no build for 3.15 yet.
  - pip
  - pip:
      - torch==2.16.*
      - numpy==2.6.*
      - scipy==1.18.*
      - pandas==3.1.*
      - spacy==3.8.*
      - transformers==5.27.*
      - ray[default,train,tune]==2.61.*
      - mlflow==3.19.*
      - httpx2==2.18.*  # 2.19 overflows on a very long HF_HUB_ETAG_TIMEOUT
      - optuna==5.*
      - typer==0.37.*
      - matplotlib==3.11.*
      - timm==1.*  # for DETR, the example of an own detector
      - jupyterlab==4.7.*
      - pytest==9.*
      - pytest-xdist==3.*
      - ruff==0.17.*
      - mypy==2.5.*
      - import-linter==2.18.*
