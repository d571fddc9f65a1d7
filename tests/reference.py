"""The programs that slow tests compare with, which the extra `reference` installs."""

import importlib
import os

import pytest


def library(name):
    """Skips the test where it is missing, but never in CI."""
    return importlib.import_module(name) if os.environ.get("CI") else pytest.importorskip(name)
