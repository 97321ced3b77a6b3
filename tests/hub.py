"""Public models from the model hub."""

import os
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download


def download(repository, name):
    try:
        return Path(hf_hub_download(repository, name))
    except Exception as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(f"{repository} cannot be downloaded: {error}")
