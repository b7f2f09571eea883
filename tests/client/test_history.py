"""Chat messages whose text is not in `content`."""

import pytest

from recallq import InvalidInput
from recallq.requests import Turn


def test_parts_are_read_as_content():
    history = [{"role": role, "parts": [{"text": f"From the {role}"}]} for role in ("user", "model")]
    assert Turn(message="And?", history=history).history == ("From the user",)


def test_a_users_message_without_content_is_refused_rather_than_skipped():
    with pytest.raises(InvalidInput, match=r"history\.1: a user's message needs `content`"):
        Turn(message="And?", history=[{"role": "assistant"}, {"role": "user", "text": "Dinner?"}])
