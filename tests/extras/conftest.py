import pytest


@pytest.fixture
def folder(folder):
    folder.use_extras()
    return folder
