"""Points `import lacenet`, here and in child processes, at this checkout and its build, or at the
installed package whose lacenet/_native LACENET_BUILD names."""

import os
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("LACENET_BUILD", ROOT / "build")).resolve()
PACKAGES = BUILD.parents[1] if BUILD.name == "_native" else ROOT / "python"

os.environ.setdefault("LACENET_LIBRARY", str(BUILD / "liblacenet.so"))
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
sys.path.insert(0, str(PACKAGES))
os.environ["PYTHONPATH"] = os.pathsep.join(
    filter(None, [str(PACKAGES), os.environ.get("PYTHONPATH")])
)
