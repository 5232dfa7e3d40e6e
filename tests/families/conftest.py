from functools import cache

import pytest
from support import pipelines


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
