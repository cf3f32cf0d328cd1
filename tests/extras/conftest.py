"""Here too, iloop has its optional libraries only once a test calls `use_extras`."""

import pytest


@pytest.fixture
def folder(folder, tmp_path_factory):
    # Or matplotlib would search the machine's fonts again for each test's new home folder.
    folder.env["MPLCONFIGDIR"] = str(tmp_path_factory.getbasetemp() / "matplotlib")
    return folder
