import dataclasses

import pytest

from bayesd.core.records import cached_property, record, replace


@record
class Box:
    width: float
    height: float = 2.0

    @cached_property
    def area(self):
        return self.width * self.height


def test_a_record_is_a_dataclass_that_compares_and_hashes_by_its_fields():
    assert {Box(3)} == {Box(height=2.0, width=3)}
    assert dataclasses.asdict(Box(3)) == {"width": 3, "height": 2.0}


def test_replacing_changes_a_copy_and_leaves_cached_values_behind():
    box = Box(3)
    assert replace(box, height=5).area == 15
    assert box.area == 6
    assert replace(box, height=4).area == 12
    assert box == Box(3)


def test_replacing_a_field_that_does_not_exist_is_refused():
    with pytest.raises(TypeError, match="depth"):
        replace(Box(3), depth=1)
