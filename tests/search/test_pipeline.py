import time

import numpy as np
import pytest
from pydantic import ValidationError

from recallq.memories import Document
from recallq.requests import Search
from worker.models.embedder import Embedder
from worker.models.lanes import Lanes
from worker.models.reranker import Reranker
from worker.profiles.loader import load_profile
from worker.search.passages import cut_document, embedded_text
from worker.search.pipeline import PassageIndex, SearchRule, find

FILLER = "The quarterly planning meeting covered staffing, travel and the office move. " * 50
LIBRARY = [
    Document(id="runbook", title="Runbook", text="# Migrations\nTake a verified backup first.", tags=["ops"]),
    Document(id="errors", title="Errors", text="ERR_CONN-42 means that the proxy is down.", tags=["ops"]),
    Document(id="other-error", title="Errors", text="ERR_CONN-17 means that the token is stale."),
    Document(id="food", text="我喜欢北京烤鸭"),
    Document(id="trip", title="Trip", text="We took the night train to Košice."),
    Document(id="pets", title="Pets", text="Our puppy needs a walk every morning.", tags=["home"]),
    Document(id="minutes", title="Minutes", text=FILLER + "The door code of the server room is 7319."),
]
EVERYTHING = SearchRule(window=100)


@pytest.fixture(scope="module")
def embedder():
    return Embedder(load_profile("lite").embedder, Lanes())


@pytest.fixture(scope="module")
def reranker():
    return Reranker(load_profile("lite").reranker, Lanes())


@pytest.fixture(scope="module")
def index_of(embedder):
    def build(documents):
        index = PassageIndex()
        for version, document in enumerate(documents):
            cuts = cut_document(document, embedder)
            vectors = embedder.embed_passages([embedded_text(document.title, c, embedder) for c in cuts])
            index.put(version, document.title, document.tags, cuts, vectors)
        return index

    return build


@pytest.fixture(scope="module")
def search(embedder, reranker, index_of):
    library = index_of(LIBRARY)

    def run(query, *, index=library, reranker=reranker, rule=None, until=None, **options):
        return find(Search(query=query, **options), index, embedder, reranker, rule or SearchRule(), until)

    return run


def ids(outcome):
    return [LIBRARY[verdict.version].id for verdict in outcome.verdicts]


def codes(outcome):
    return [warning.code for warning in outcome.warnings]


def fates(outcome):
    return [verdict.fate for verdict in outcome.verdicts]


@pytest.mark.parametrize("rerank", [True, False])
@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("what precedes a migration?", "runbook"),
        ("ERR_CONN-42", "errors"),
        ("烤鸭", "food"),
        ("When should we take our dog out?", "pets"),
        ("kosice", "trip"),
        ("dog exercise", "pets"),
        ('"proxy" AND (', "errors"),
    ],
)
def test_the_answer_comes_first_by_meaning_or_by_wording(search, query, expected, rerank):
    outcome = search(query, rerank=rerank)
    assert (outcome.status, ids(outcome)[0], codes(outcome)) == ("complete", expected, [])
    assert all((verdict.score is not None) == rerank for verdict in outcome.verdicts)
    assert bool(outcome.pairs_scored) == rerank
    assert set(outcome.timings) == {"embed", "shortlist", "rerank"}


def test_an_answer_deep_in_a_document_is_found(search, embedder):
    best = search("what is the server room's door code?").verdicts[0]
    assert embedder.tokens.count(FILLER) > 600
    assert "7319" in cut_document(LIBRARY[best.version], embedder)[best.passage].text


def test_the_selector_cuts_where_relevance_falls_away(search):
    outcome = search("take a backup before migrations", explain=True)
    best, *others = outcome.verdicts
    assert (best.fate, best.dense_rank, best.lexical_rank) == ("selected", 1, 1)
    assert best.relevance > best.threshold > others[0].relevance
    assert {verdict.fate for verdict in others} == {"outside_window"}
    assert search("take a backup before migrations").verdicts == [best]


def test_the_limit_and_the_token_budget_keep_a_prefix(search, embedder):
    assert fates(search("ERR_CONN", rule=EVERYTHING, limit=3, rerank=False)) == ["selected"] * 3
    both = sum(embedder.tokens.count(document.text) for document in LIBRARY[1:3])
    for budget, count in [(both, 2), (both - 1, 1), (1, 0)]:
        outcome = search("ERR_CONN", rule=EVERYTHING, max_tokens=budget, rerank=False, explain=True)
        assert fates(outcome) == ["selected"] * count + ["over_limit"] * (len(outcome.verdicts) - count)


def test_tags_narrow_the_search(search):
    assert ids(search("backup", tags=["home"])) == ["pets"]
    assert search("backup", tags=["unknown"]).verdicts == []


def test_a_blank_query_or_an_empty_scope_is_complete_and_empty(search):
    for outcome in search(" \n"), search("backup", index=PassageIndex()):
        assert (outcome.status, outcome.verdicts) == ("complete", [])


def test_repeats_merge_without_crowding_out_other_passages(search, embedder):
    index = PassageIndex()
    repeat, other = (cut_document(Document(text=text), embedder) for text in ("Rotate keys.", "Keys expire."))
    vectors = embedder.embed_passages(["Rotate keys.", "Keys expire."])
    for version in range(300):
        index.put(version, "", [], repeat, vectors[:1])
    index.put(300, "", [], other, vectors[1:])
    outcome = search("rotate keys", index=index, rule=EVERYTHING)
    assert ([verdict.version for verdict in outcome.verdicts], outcome.pairs_scored) == ([0, 300], 2)
    index.drop(0)
    assert search("rotate keys", index=index).verdicts[0].version == 1


def test_the_reranker_reads_a_bounded_number_of_passages(search, index_of):
    index = index_of([Document(text="\n".join(f"# Host {n}\nPort {n}." for n in range(300)))])
    rule = SearchRule(rerank_depth=4)
    shallow = search("port", index=index, rule=rule, limit=2, explain=True)
    assert (shallow.pairs_scored, fates(shallow)[4:]) == (4, ["screened"] * 46)
    assert search("port", index=index, rule=rule, limit=6).pairs_scored == 6
    assert search("port", index=index, rule=rule, exhaustive=True).pairs_scored == 50
    with pytest.raises(ValidationError):
        SearchRule(rerank_depth=51)


def test_the_logit_can_overturn_the_fused_order(search, reranker, monkeypatch):
    first, second = ids(search("ERR_CONN", rerank=False))[:2]
    monkeypatch.setattr(reranker, "score", lambda pairs, _: [-9.0, 9.0] + [-9.0] * (len(pairs) - 2))
    assert ids(search("ERR_CONN", rule=EVERYTHING))[:2] == [second, first]


def test_a_long_query_is_shortened_with_a_warning_and_its_question_counts(search):
    outcome = search("info heartbeat ok\n" * 14_000 + "what precedes a migration?", limit=1)
    assert (outcome.status, codes(outcome), ids(outcome)) == ("complete", ["message_shortened"], ["runbook"])


def test_a_pair_too_long_for_the_reranker_is_rejected_and_named(search):
    narrow = Reranker(load_profile("lite").reranker.model_copy(update={"max_tokens": 64}), Lanes())
    outcome = search("quarterly planning meeting", reranker=narrow, explain=True)
    assert {(w.code, LIBRARY[w.version].id) for w in outcome.warnings} == {("pair_too_long", "minutes")}
    assert {v.fate for v in outcome.verdicts if LIBRARY[v.version].id == "minutes"} == {"rejected"}


def test_a_passage_without_a_finite_score_is_never_selected(search, reranker, monkeypatch):
    score = reranker.score
    monkeypatch.setattr(reranker, "score", lambda pairs, until: ["not_finite", *score(pairs[1:], until)])
    outcome = search("migrations")
    assert codes(outcome) == ["invalid_score"]
    assert "runbook" not in ids(outcome)


def test_bm25_searches_alone_when_the_query_has_no_usable_vector(search, embedder, monkeypatch):
    monkeypatch.setattr(embedder, "embed_queries", lambda *_: np.full((1, embedder.width), np.nan))
    outcome = search("kosice")
    assert (outcome.status, codes(outcome), ids(outcome)) == ("partial", ["invalid_vector"], ["trip"])


def test_a_deadline_before_the_query_is_embedded_expires_the_search(search):
    outcome = search("kosice", until=time.monotonic())
    assert (outcome.status, codes(outcome), outcome.verdicts) == ("expired", ["deadline"], [])


@pytest.mark.parametrize("in_time", [0, 1])
def test_a_deadline_during_reranking_leaves_the_rest_in_fused_order(search, reranker, monkeypatch, in_time):
    score = reranker.score
    monkeypatch.setattr(
        reranker, "score", lambda pairs, _: score(pairs[:in_time]) + score(pairs[in_time:], time.monotonic())
    )
    outcome = search("ERR_CONN-42", rule=EVERYTHING)
    assert (outcome.status, codes(outcome), outcome.pairs_scored) == ("partial", ["deadline"], in_time)
    assert ids(outcome) == ids(search("ERR_CONN-42", rule=EVERYTHING, rerank=False))


def test_a_budget_that_fits_no_passage_is_told_from_finding_nothing(search):
    outcome = search("what precedes a migration?", max_tokens=2)
    assert (outcome.verdicts, codes(outcome)) == ([], ["over_budget"])
