import os

import pytest


@pytest.fixture
def cifar():
    if not os.environ.get("FORGETLIB_DATA"):
        pytest.skip("needs CIFAR-10: set FORGETLIB_DATA to the folder of cifar-10-batches-bin")
