from functools import cache

import pytest
import torch
from support import pipelines

from physedit.backbones import load_editor


@pytest.fixture(scope="session")
def folder_of(tmp_path_factory):
    """From a family's name to the folder of its tiny pipeline, which no test may change."""

    @cache
    def folder_of(family):
        pipelines.BUILDERS[family](folder := tmp_path_factory.mktemp(family))
        return folder

    return folder_of


@pytest.fixture(scope="module", params=pipelines.BUILDERS)
def folder(request, folder_of):
    return folder_of(request.param)


@pytest.fixture(scope="session")
def load(folder_of):
    """From a family's name to a new editor, on the CPU."""
    return lambda family, adapter=None: load_editor(str(folder_of(family)), adapter, torch.device("cpu"))
