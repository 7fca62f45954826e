"""Makes model files of OpenPCDet's detectors. See docs/detection.md."""

from lacenet.openpcdet._export import export

__all__ = ["export"]
