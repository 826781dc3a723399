name: duhem
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pip
  - setuptools=84
  # Finite elements
  - fenics-dolfinx=0.11
  - dolfinx_mpc=0.11
  - mpich=5
  - mpi4py=4
  - petsc4py=3
  - petsc=*=real*
  - python-gmsh=4.15
  - meshio=5
  - netcdf4=1
  # Learning and the runtimes
  - pytorch-cpu=2.10
  - onnx=1.21
  - onnxruntime=1.24=*cpu*
  - c-compiler=2
  # Files, commands and pictures
  - numpy=2
  - scipy=1
  - scikit-learn=1
  - pandas=3
  - openpyxl=3
  - beautifulsoup4=4
  - h5py=3
  - matplotlib-base=3
  - pillow=12
  - pydantic=2
  - typer=0.27
  - rich=15
  - jinja2=3
  - lazy-loader=0.6
  - platformdirs=4
  - threadpoolctl=3
  - psutil=7
  - pyyaml=6
  # Checks
  - fortran-compiler=2
  - pytest=9
  - pytest-xdist=3
  - hypothesis=6
  - ruff=0.16
  - mypy=1.20
  # Other solvers, in which the tests run exported materials
  - mgis=3.1
  - onnxruntime-cpp=1.24=*cpu*
  - pip:
      - import-linter==2.18
      - fedoo==1.1.0
      - felupe==12.3.0
      - ogs==6.5.9
