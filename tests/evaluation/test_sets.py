from worker.evaluation.sets import LabelledSet, LabelledTurn


def test_mid_conversation_gives_turns_other_messages_of_their_own_scope():
    turns = [LabelledTurn(scope=scope, message=f"{scope} {n}", facts=[]) for scope in "ab" for n in range(20)]
    follow_up = LabelledTurn(scope="a", message="and then?", history=["its own"], facts=[])
    *changed, kept = LabelledSet("set", {}, [*turns, follow_up]).mid_conversation().turns
    assert kept == follow_up
    assert [turn.model_copy(update={"history": ()}) for turn in changed] == turns
    assert sum(bool(turn.history) for turn in changed) >= 35
    assert all(text[0] == turn.scope and text != turn.message for turn in changed for text in turn.history)


def test_a_set_whose_turns_mostly_have_a_history_is_mid_conversation_already():
    turns = [LabelledTurn(scope="a", message=str(n), history=["earlier"] * n, facts=[]) for n in range(3)]
    labelled = LabelledSet("set", {}, turns)
    assert labelled.mid_conversation() is labelled
