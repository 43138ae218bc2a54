"""Choosing, as a client does it."""

import pytest

from bayesd import limits
from tests.support.server import problem

STRATEGIES = ("thompson", "optimistic_thompson", "ucb", "expected_improvement")
SHOP = {
    "arm": "category",
    "price": "number",
    "member": "boolean",
    "at": "timestamp",
    "age": {"type": "number", "optional": True},
}
CONTEXT = {"member": True, "at": "2025-03-01T09:30:00+01:00"}
ROW = {"arm": "a", "price": 5, **CONTEXT}


def without(*names):
    return {name: value for name, value in ROW.items() if name not in names}


def codes(answer):
    return [warning["code"] for warning in answer["warnings"]]


@pytest.fixture(scope="module")
def shop(server):
    return server.linear(SHOP)


@pytest.fixture(scope="module")
def two_arms(server):
    model = server.create({"kind": "beta_binomial", "inputs": {"arm": "category"}})
    model.observe([["a"], ["b"]], [300, 500], trials=[1000, 1000])
    return model


@pytest.mark.parametrize(
    "offer",
    [
        {"candidates": [{"arm": "a", "price": 5}, {"arm": 10**30, "price": 10**30}], "x": CONTEXT},
        {"candidates": [["a", 5, None], [7, 6.5, 40]], "x": CONTEXT},
        {"candidates": ["a", "b"], "x": {**without("arm"), "age": None}},
        {
            "bounds": {"price": [5, 9], "at": ["2025-03-01", "2025-04-01"]},
            "x": without("price", "at"),
        },
    ],
)
def test_the_chosen_row_is_whole_and_can_be_sent_straight_back(server, offer):
    model = server.linear(SHOP)
    for round in range(8):
        answer = model.post("choose", {**offer, "seed": 0})
        assert answer["version"] == round
        assert list(answer["x"]) == list(SHOP)
        assert answer["x"].items() >= offer["x"].items()
        assert ("index" in answer) == ("candidates" in offer)
        assert model.observe(answer["x"], round % 3)["accepted"] == 1


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize(("goal", "index"), [("max", 1), ("min", 0)])
def test_every_strategy_takes_a_clear_winner(two_arms, strategy, goal, index):
    answer = two_arms.post("choose", {"candidates": [*"ab"], "strategy": strategy, "goal": goal})
    assert answer == {
        "version": 1,
        "index": index,
        "x": {"arm": "ab"[index]},
        "probability": 1,
        "warnings": [],
    }


def test_a_level_never_seen_is_tried_and_named(two_arms):
    answer = two_arms.post("choose", {"candidates": [*"abc"], "strategy": "ucb"})
    assert (answer["x"], codes(answer)) == ({"arm": "c"}, ["new_category"])
    timid = {"candidates": [*"ac"], "strategy": "ucb", "goal": "min", "level": 0.2}
    assert two_arms.post("choose", timid)["x"] == {"arm": "a"}


def test_trials_scale_each_candidates_reward(two_arms):
    assert two_arms.post("choose", {"candidates": [*"ab"], "trials": [30, 10]})["index"] == 0


def test_a_seed_repeats_a_choice_at_one_version_but_not_at_the_next(server):
    model = server.linear(["a"])

    def chosen(**seed):
        return model.post("choose", {"bounds": {"a": [0, 1]}, **seed})["x"]["a"]

    first = chosen(seed=2**70)
    assert chosen(seed=2**70) == first
    others = [chosen(seed=1), chosen(), chosen()]
    model.observe({"a": 0}, 0)
    assert len({first, *others, chosen(seed=2**70)}) == 5


def test_bounds_are_searched_by_expected_improvement_unless_told_otherwise(server):
    model = server.create({"kind": "gp", "inputs": ["a"]})
    model.observe([[a] for a in range(12)], [-abs(a - 4.3) + a % 2 for a in range(12)])
    search = {"bounds": {"a": [0, 11]}, "seed": 0}
    named = {each: model.post("choose", search | {"strategy": each}) for each in STRATEGIES}
    assert named["thompson"] != model.post("choose", search) == named["expected_improvement"]


def test_bounds_give_no_probability_and_say_so(shop):
    answer = shop.post("choose", {"bounds": {"price": [7, 7]}, "x": without("price")})
    assert (answer["x"]["price"], answer["probability"]) == (7, None)
    assert codes(answer) == ["not_enough_rows", "no_probability"]


@pytest.mark.parametrize("kind", ["softmax", "dirichlet_multinomial"])
def test_a_model_of_classes_needs_the_class_that_is_the_reward(server, kind):
    model = server.create({"kind": kind, "inputs": {"arm": "category"}, "classes": [1, "leave"]})
    model.observe([["a"], ["a"], ["b"], ["b"]], [1, "leave"] * 2, weight=[90, 10, 10, 90])
    offer = {"candidates": [*"ab"]}
    assert model.post("choose", offer | {"reward_class": 1})["index"] == 0
    assert model.post("choose", offer | {"reward_class": "leave"})["index"] == 1
    for sent, words in ({}, "Name the class"), ({"reward_class": "leav"}, 'Did you mean "leave"'):
        (fault,) = problem(model.send("choose", offer | sent), 422)["errors"]
        assert fault["field"] == "reward_class"
        assert words in fault["detail"]


ARMS = {"candidates": [{"arm": "a"}, {"arm": "b"}], "x": without("arm")}
PRICES = {"bounds": {"price": [5, 9]}, "x": without("price")}


@pytest.mark.parametrize(
    ("body", "row", "field", "words"),
    [
        ({}, None, "candidates", "or else bounds"),
        (ARMS | PRICES, None, "bounds", "only one"),
        (ARMS | {"candidates": []}, None, "candidates", "at least one"),
        (ARMS | {"candidates": {"arm": "a"}}, None, "candidates", "not a list"),
        (ARMS | {"candidates": [{"arm": "a"}, {}]}, 2, "arm", "missing"),
        (ARMS | {"candidates": [{"arm": "a"}, {"amr": "b"}]}, 2, "amr", 'Did you mean "arm"'),
        (ARMS | {"candidates": [{"arm": "a"}, ROW]}, 2, "price", "not in both"),
        (ARMS | {"candidates": ["a"]}, 1, "candidates", '"arm", "age"'),
        (ARMS | {"x": CONTEXT}, None, "price", "in x, or in each candidate"),
        (ARMS | {"x": without("arm") | {"price": "low"}}, None, "x.price", "not a number"),
        (ARMS | {"x": {"prize": 1}}, None, "x.prize", 'Did you mean "price"'),
        (ARMS | {"x": [5]}, None, "x", "by name"),
        (ARMS | {"strategy": "greedy"}, None, "strategy", "thompson"),
        (ARMS | {"goal": "up"}, None, "goal", "max"),
        (ARMS | {"level": 0.9}, None, "level", "use ucb"),
        (ARMS | {"seed": -1}, None, "seed", "at least 0"),
        (ARMS | {"reward_class": "a"}, None, "reward_class", "Leave it out"),
        (ARMS | {"trials": 2}, None, "trials", "Leave it out"),
        (PRICES | {"bounds": {}}, None, "bounds", "bounds no input"),
        (PRICES | {"bounds": {"price": [9, 5]}}, None, "bounds.price", "Send [5, 9]"),
        (PRICES | {"bounds": {"price": [5]}}, None, "bounds.price", "[low, high]"),
        (PRICES | {"bounds": {"price": [5, 1e101]}}, None, "bounds.price", "beyond"),
        (PRICES | {"bounds": {"price": [5, 9], "age": [None, 9]}}, None, "bounds.age", "[low,"),
        (PRICES | {"bounds": {"prize": [5, 9]}}, None, "bounds.prize", 'Did you mean "price"'),
        (PRICES | {"bounds": {"arm": [1, 2]}}, None, "bounds.arm", "send candidates"),
        (PRICES | {"bounds": {"member": [0, 1]}}, None, "bounds.member", "send candidates"),
        (PRICES | {"x": ROW}, None, "bounds.price", "not in both"),
        (PRICES | {"x": CONTEXT}, None, "arm", "in x, or in bounds"),
    ],
)
def test_a_bad_request_is_told_its_place_and_its_mend(shop, body, row, field, words):
    (fault,) = problem(shop.send("choose", body), 422)["errors"]
    assert (fault.get("row"), fault["field"]) == (row, field)
    assert words in fault["detail"]


def test_a_weight_model_takes_the_most_candidates_and_refuses_one_more(server):
    model = server.linear(["a"])
    model.observe([[0], [1], [2], [3], [4], [5]], [0, 1.1, 1.9, 3, 4.1, 5])
    most = list(range(limits.CANDIDATES))
    assert model.post("choose", {"candidates": most, "seed": 0})["index"] == most[-1]
    refusal = problem(model.send("choose", {"candidates": [*most, 0]}), 413)
    assert f"at most {limits.CANDIDATES}" in refusal["detail"]


def test_a_gp_that_cannot_draw_at_so_many_candidates_names_a_strategy_that_works(server):
    model = server.create({"kind": "gp", "inputs": ["a"]})
    model.observe([[a] for a in range(12)], [-((a - 4) ** 2) for a in range(12)])
    offer = {"candidates": [a / 300 for a in range(3000)]}
    assert "ucb" in problem(model.send("choose", offer), 413)["detail"]
    assert model.post("choose", offer | {"strategy": "ucb"})["x"]["a"] == pytest.approx(4, abs=0.5)
