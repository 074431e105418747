"""What a test does without a tool or a download that it needs."""

import os

import pytest


def missing(reason):
    """Skips the test. In CI that would hide a broken set-up, so there it fails."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
