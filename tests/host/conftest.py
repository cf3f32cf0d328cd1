import shutil
import subprocess

import pytest

from tests.harness.environment import CHECKOUT
from tests.harness.user import Workspace


@pytest.fixture
def release(tmp_path):
    """The project's files as a user's clone has them."""
    clone = Workspace(tmp_path / "release", tmp_path / "home")
    listing = ["git", "ls-files", "-co", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=CHECKOUT, text=True).splitlines():
        if (CHECKOUT / name).exists():
            (clone.root / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, clone.root / name, follow_symlinks=False)
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "release"]):
        clone.git(*command)
    return clone.root
