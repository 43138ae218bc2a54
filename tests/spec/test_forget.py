"""What `forget` accepts, and which inputs it lets a kind take."""

import pytest

from bayesd.errors import BadInput
from bayesd.spec import parse_spec
from tests.support.models import spec_of

DAILY = {"half_life": "1d", "time": "at"}
TIMED = {"a": "number", "at": "timestamp"}
CLOCK = {"type": "timestamp", "trend": False}


@pytest.mark.parametrize(
    ("kind", "inputs", "fields", "place"),
    [
        ("linear", TIMED, {"forget": {"half_life": 0}}, "forget.half_life"),
        ("linear", TIMED, {"forget": {"half_life": True}}, "forget.half_life"),
        ("linear", TIMED, {"forget": DAILY | {"half_life": "200"}}, "forget.half_life"),
        ("linear", TIMED, {"forget": DAILY | {"half_life": 200}}, "forget.half_life"),
        ("linear", TIMED, {"forget": {"half_life": "1d"}}, "forget.time"),
        ("linear", TIMED, {"forget": {"half_life": 9, "max_future": "1d"}}, "forget.max_future"),
        ("linear", TIMED, {"forget": DAILY | {"time": "a"}}, "forget.time"),
        ("gp", TIMED, {"forget": DAILY | {"time": "when"}}, "forget.time"),
        ("linear", {"at": CLOCK | {"optional": True}}, {"forget": DAILY}, "forget.time"),
        ("gp", {"at": CLOCK}, {"forget": DAILY}, "inputs"),
        ("gp", TIMED | {"other": CLOCK}, {"forget": DAILY}, "inputs"),
        ("gp", TIMED, {"forget": DAILY, "noise": {"std": 0}}, "noise.std"),
        ("gamma_poisson", {"at": CLOCK}, {"forget": {"half_life": 9}}, "inputs[0].type"),
        ("gamma_poisson", {"at": CLOCK, "other": CLOCK}, {"forget": DAILY}, "inputs[1].type"),
        (
            "gamma_poisson",
            {"at": CLOCK | {"cycles": ["day"]}},
            {"forget": DAILY},
            "inputs[0].cycles",
        ),
    ],
)
def test_a_mistake_is_refused_at_its_place(kind, inputs, fields, place):
    with pytest.raises(BadInput) as refused:
        spec_of(kind, inputs, **fields)
    assert [fault.field for fault in refused.value.faults] == [place]


@pytest.mark.parametrize(("forget", "max_future"), [(DAILY, "1d"), ({"half_life": 0.5}, None)])
def test_the_stored_spec_has_the_default_and_parses_to_itself(forget, max_future):
    spec = spec_of("linear", TIMED, forget=forget)
    stored = spec.model_dump(mode="json")
    assert stored["forget"]["max_future"] == max_future
    assert parse_spec(stored) == spec


@pytest.mark.parametrize(
    ("kernel", "seen"),
    [(None, ["a"]), ({"type": "rbf"}, ["a"]), ({"type": "rbf", "inputs": ["at"]}, ["at"])],
)
def test_a_kernel_sees_a_time_without_a_trend_only_by_name(kernel, seen):
    spec = spec_of("gp", TIMED | {"at": CLOCK}, forget=DAILY, kernel=kernel)
    assert spec.build().summarise().kernel["inputs"] == seen
    assert spec.row_schema().inputs[1].optional == ("at" not in seen)
