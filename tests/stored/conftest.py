import tarfile

import pytest
from stored.frozen import HERE


@pytest.fixture(params=sorted(folder.name for folder in HERE.glob("v*")))
def thaw(request, weir):
    """Unpacks a fixture of each version into the test's folder, which is not where it was written."""

    def unpack(name):
        with tarfile.open(HERE / request.param / f"{name}.tar.xz") as tar:
            tar.extractall(weir.folder)

    return unpack
