"""Fills the folder that is named with this Python, its standard library and pyarrow, for the root of an image."""

import importlib.util
import shutil
import sys
import sysconfig
from pathlib import Path

UNUSED = ["site-packages", "dist-packages", "config-*", "test", "tests", "idlelib", "ensurepip", "*.opt-?.pyc"]
UNUSED_OF_ARROW = ["include", "src", "tests", "*flight*", "*_s3*", "*_gcs*", "*_azure*"]

root = Path(sys.argv[1])
program, stdlib = root / "usr/local/bin/python3", Path(sysconfig.get_path("stdlib"))
library = root / "usr/local/lib" / stdlib.name
arrow = Path(importlib.util.find_spec("pyarrow").origin).parent

shutil.copytree(stdlib, library, ignore=shutil.ignore_patterns(*UNUSED), ignore_dangling_symlinks=True)
shutil.copytree(arrow, library / "pyarrow", ignore=shutil.ignore_patterns(*UNUSED_OF_ARROW))
program.parent.mkdir()
shutil.copy(sys.executable, program)
(root / "bin").mkdir()
(root / "bin/python3").symlink_to("../usr/local/bin/python3")
