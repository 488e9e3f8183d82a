# From the root of a clone: conda env create -f environment.yml && conda activate when-to-forget
name: when-to-forget
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - joblib>=1.4
  - matplotlib-base>=3.10
  - numba>=0.61
  - numpy>=2.0
  - pandas>=2.2.2
  - pooch>=1.8
  - pytorch-cpu>=2.4
  - scikit-learn>=1.6
  - scipy>=1.13
  - pip
  # The rest, and the Sphinx extensions in particular, comes with the package's own extras.
  - pip:
      - --editable .[book,deep,cluster,test]
