import pytest

from geosample.schemes import knndm_search


@pytest.fixture(scope="module", autouse=True)
def short_knndm_search():
    """The full search takes most of the time of a small map, and has its own tests."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(knndm_search, "_LEVELS", 4)
        patch.setattr(knndm_search, "_FIRST_TRIALS", 20)
        patch.setattr(knndm_search, "_FINAL_TRIALS", 40)
        yield
