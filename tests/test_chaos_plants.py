import pytest

from chaos.plants import PLANTS, ROOT


@pytest.mark.parametrize("name", PLANTS)
def test_a_planted_bug_still_has_its_place_in_the_source(name):
    assert (ROOT / PLANTS[name].file).read_text().count(PLANTS[name].right) == 1
