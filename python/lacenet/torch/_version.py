"""Importing this refuses a PyTorch that is older than any tested."""

import torch

if tuple(map(int, torch.__version__.split(".")[:2])) < (2, 4):
    raise ImportError(f"lacenet needs PyTorch 2.4 or later, not {torch.__version__}")
