import pytest


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("The user's daughter is 7.", "The user's daughter is 8."),
        ("The user likes olives.", "The user does not like olives."),
        ("Ann owes Ben money.", "Ben owes Ann money."),
        ("The user is vegetarian.", "The user's sister is vegetarian."),
        ("The user is allergic to eggs, milk and soy.", "The user is allergic to eggs and milk."),
        ("auth depends on api", "api depends on auth"),
        ("The rent is $900.", "The rent is €900."),
        ("The user writes C.", "The user writes C++."),
        ("The freezer is set to -18 degrees.", "The freezer is set to 18 degrees."),
        ("The user was a nurse.", "The user is a nurse."),
    ],
)
def test_facts_that_are_near_but_say_different_things_are_not_repeats(scope_of, first, second):
    assert set(scope_of(first, second)(first, fill=True).ids) == {first, second}
