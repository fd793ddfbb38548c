import shutil

import pytest


@pytest.fixture
def bag(model, tmp_path):
    """A copy of the model's folder archive."""
    return shutil.copytree(model.bag, tmp_path / "bag")
