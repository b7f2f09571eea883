import random


def audit(client, kept, selected=10):
    return client.store.audit.record("first", "traffic", "{}", selected=selected, kept=kept, target=0.98)


def test_chance_does_not_switch_off_a_screen_that_meets_its_target(client):
    chance = random.Random(0)
    assert not any(audit(client, chance.choices([10, 9, 8], [84, 12, 4])[0]).off for _ in range(3000))


def test_a_screen_that_falls_short_goes_off_and_returns_once_it_meets_its_target(client):
    for _ in range(600):
        audit(client, 10)
    assert any(audit(client, 8).off for _ in range(60))
    assert all(audit(client, 9).off for _ in range(90))
    assert not [audit(client, 10) for _ in range(60)][-1].off
