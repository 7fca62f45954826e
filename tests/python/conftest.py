"""Points `import lacenet`, here and in child processes, at this checkout and its build."""

import os
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("LACENET_BUILD", ROOT / "build")).resolve()

os.environ.setdefault("LACENET_LIBRARY", str(BUILD / "liblacenet.so"))
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
sys.path.insert(0, str(ROOT / "python"))
os.environ["PYTHONPATH"] = os.pathsep.join(
    filter(None, [str(ROOT / "python"), os.environ.get("PYTHONPATH")])
)
