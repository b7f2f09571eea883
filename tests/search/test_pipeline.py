import time

import numpy as np
import pytest
from pydantic import ValidationError

from recallq.memories import Document, Fact, Skill
from recallq.requests import Search
from worker.models.embedder import Embedder
from worker.models.lanes import Lanes
from worker.models.reranker import Reranker
from worker.profiles.loader import load_profile
from worker.search.passage_index import PassageIndex
from worker.search.passages import cut_document, embedded_text
from worker.search.pipeline import find
from worker.search.rule import SearchRule
from worker.selection.memory_index import MemoryIndex, texts_of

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
EVERYTHING = SearchRule(window=100, rerank_margin=100, rerank_tokens=10_000)
JUDGING = load_profile("lite").search


@pytest.fixture(scope="module")
def embedder():
    return Embedder(load_profile("lite").embedder, Lanes())


@pytest.fixture(scope="module")
def reranker():
    return Reranker(load_profile("lite").reranker, Lanes())


@pytest.fixture(scope="module")
def index_of(embedder):
    def build(documents, first_version=0):
        index = PassageIndex()
        for version, document in enumerate(documents, first_version):
            cuts = cut_document(document, embedder)
            vectors = embedder.embed_passages([embedded_text(document.title, c, embedder) for c in cuts])
            index.put(version, document.title, document.tags, cuts, vectors, document.id)
        return index

    return build


@pytest.fixture(scope="module")
def search(embedder, reranker, index_of):
    library = index_of(LIBRARY)

    def run(
        query,
        *,
        index=library,
        indexes=None,
        memories=lambda *_: (),
        reranker=reranker,
        rule=JUDGING,
        until=None,
        **options,
    ):
        return find(
            Search(query=query, **options), indexes or [index], memories, embedder, reranker, rule, until
        )

    return run


def ids(outcome):
    return [LIBRARY[candidate.version].id for candidate in outcome.candidates]


def codes(outcome):
    return [warning.code for warning in outcome.warnings]


def fates(outcome):
    return [candidate.fate for candidate in outcome.candidates]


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
    assert (outcome.candidates[0].score is not None) == rerank
    assert bool(outcome.pairs_scored) == rerank
    assert set(outcome.timings) == {"embed", "shortlist", "rerank"}


def test_an_answer_deep_in_a_document_is_found(search, embedder):
    best = search("what is the server room's door code?").candidates[0]
    assert embedder.tokens.count(FILLER) > 600
    assert "7319" in cut_document(LIBRARY[best.version], embedder)[best.passage].text


def test_the_selector_cuts_where_relevance_falls_away(search):
    outcome = search("take a backup before migrations", explain=True)
    best, *others = outcome.candidates
    assert (best.fate, best.dense_rank, best.lexical_rank) == ("selected", 1, 1)
    assert best.relevance > best.threshold > others[0].relevance
    assert {candidate.fate for candidate in others} == {"outside_window"}
    assert search("take a backup before migrations").candidates == [best]


def test_the_limit_and_the_token_budget_keep_a_prefix(search, embedder):
    assert fates(search("ERR_CONN", rule=EVERYTHING, limit=3, rerank=False)) == ["selected"] * 3
    both = sum(embedder.tokens.count(document.text) for document in LIBRARY[1:3])
    for budget, count in [(both, 2), (both - 1, 1), (1, 0)]:
        outcome = search("ERR_CONN", rule=EVERYTHING, max_tokens=budget, rerank=False, explain=True)
        assert fates(outcome) == ["selected"] * count + ["over_limit"] * (len(outcome.candidates) - count)


def test_tags_narrow_the_search(search):
    assert ids(search("backup", tags=["home"])) == ["pets"]
    assert search("backup", tags=["unknown"]).candidates == []


def test_a_blank_query_or_an_empty_scope_is_complete_and_empty(search):
    for outcome in search(" \n"), search("backup", index=PassageIndex()):
        assert (outcome.status, outcome.candidates) == ("complete", [])


def test_repeats_merge_without_crowding_out_other_passages(search, embedder):
    index = PassageIndex()
    repeat, other = (cut_document(Document(text=text), embedder) for text in ("Rotate keys.", "Keys expire."))
    vectors = embedder.embed_passages(["Rotate keys.", "Keys expire."])
    for version in range(300):
        index.put(version, "", [], repeat, vectors[:1])
    index.put(300, "", [], other, vectors[1:])
    outcome = search("rotate keys", index=index, rule=EVERYTHING)
    assert ([candidate.version for candidate in outcome.candidates], outcome.pairs_scored) == ([0, 300], 2)
    index.drop(0)
    assert search("rotate keys", index=index).candidates[0].version == 1


def test_the_reranker_reads_a_bounded_number_of_passages(search, index_of):
    index = index_of([Document(text="\n".join(f"# Host {n}\nPort {n}." for n in range(300)))])
    rule = SearchRule(rerank_depth=4)
    shallow = search("port", index=index, rule=rule, limit=6)
    assert [candidate.score is not None for candidate in shallow.candidates] == [True] * 4 + [False] * 2
    assert search("port", index=index, rule=SearchRule(rerank_tokens=1)).pairs_scored == 1
    assert 4 < search("port", index=index, rule=SearchRule(rerank_tokens=100)).pairs_scored < 15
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
    outcome = search("quarterly planning meeting", reranker=narrow, rule=EVERYTHING, explain=True)
    assert {(w.code, LIBRARY[w.version].id) for w in outcome.warnings} == {("pair_too_long", "minutes")}
    assert {v.fate for v in outcome.candidates if LIBRARY[v.version].id == "minutes"} == {"rejected"}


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
    assert (outcome.status, codes(outcome), outcome.candidates) == ("expired", ["deadline"], [])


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
    assert (outcome.candidates, codes(outcome)) == ([], ["over_budget"])


def test_a_clear_winner_is_the_only_passage_reranked(search):
    assert search("take a backup before migrations").pairs_scored == 1


def test_a_result_says_whether_anything_answers_the_query(search):
    assert search("what precedes a migration?").answered is True
    unanswered = search("Who painted the Mona Lisa?")
    assert (unanswered.answered, bool(unanswered.candidates)) == (False, True)
    assert search("backup", index=PassageIndex(), rerank=False).answered is False
    assert search("backup", rerank=False).answered is search("backup", rule=SearchRule()).answered is None


@pytest.mark.parametrize("rerank", [True, False])
@pytest.mark.parametrize("text", ["Spent the morning on {}.", "Nothing new."], ids=["distinct", "copies"])
def test_a_note_is_found_by_its_path(search, index_of, rerank, text):
    names = [f"log/2026-0{month}-0{day}.md" for month in (3, 4) for day in (2, 3, 4)] + ["trips/lisbon.md"]
    tasks = ["pruning", "mail", "mulching", "taxes", "reading", "errands", "packing"]
    index = index_of(
        [Document(id=n, title="Notes", text=text.format(t)) for n, t in zip(names, tasks, strict=True)]
    )
    for query, name in [
        ("2026-03-04", "log/2026-03-04.md"),
        ("2026-04-03.md", "log/2026-04-03.md"),
        ("Lisbon", names[-1]),
    ]:
        assert names[search(query, index=index, rerank=rerank).candidates[0].version] == name


def test_several_scopes_rank_as_one_that_holds_them_all(search, index_of):
    parts = [index_of(LIBRARY[:2]), PassageIndex(), index_of(LIBRARY[2:], first_version=2)]
    for query in ("ERR_CONN means", "take the dog out"):
        assert search(query, indexes=parts, explain=True).candidates == search(query, explain=True).candidates


MEMORIES = [
    Fact(id="nuts", text="Alice is allergic to peanuts.", pinned=True),
    Fact(id="cello", text="Alice plays the cello."),
    Fact(id="asthma", text="Alice has asthma.", sensitive=True, pinned=True),
    Fact(id="diary", text=FILLER + "Alice keeps her passport in the blue drawer."),
    Skill(name="translate", description="Translates text between languages."),
    Skill(name="ship", description="Deploys the app to production.", manual=True),
]


@pytest.fixture(scope="module")
def found(search, embedder):
    """Searches the library and these memories, and gives the ids of what an outcome names."""
    index = MemoryIndex()
    for version, memory in enumerate(MEMORIES, len(LIBRARY)):
        index.put(version, memory, embedder.embed_passages(texts_of(memory)))

    def run(query, **options):
        outcome = search(query, memories=lambda *asked: index.search(*asked, (), 100), **options)
        return [[*LIBRARY, *MEMORIES][candidate.version].id for candidate in outcome.candidates]

    return run


def test_each_kind_is_searched_and_limited_on_its_own(found):
    assert found("peanuts", limit=1, rerank=False)[1:] == ["nuts", "translate"]
    assert found("peanuts", limit=1, kinds=["fact"]) == ["nuts"]
    assert found("Where is Alice's passport?", limit=1, kinds=["fact"]) == ["diary"]
    assert found("say this in French", kinds=["skill"]) == ["translate"]


def test_facts_and_skills_that_answer_nothing_do_not_pad_an_answer(found):
    assert found("what precedes a migration?", limit=1) == ["runbook"]


@pytest.mark.parametrize(("query", "hidden"), [("asthma", "asthma"), ("deploy to production", "ship")])
def test_sensitive_facts_and_manual_skills_come_only_when_unrestricted(found, query, hidden):
    assert hidden not in found(query, explain=True, exhaustive=True)
    assert hidden in found(query, unrestricted=True)


def test_a_manual_skill_is_found_by_its_name(found):
    assert found("ship", kinds=["skill"])[0] == "ship"


def test_a_tables_header_counts_towards_the_token_budget(search, index_of, embedder):
    table = Document(
        text="| Site | Deposit |\n|---|---|\n" + "".join(f"| site{n} | {n} |\n" for n in range(200))
    )
    index = index_of([table])
    cut = cut_document(table, embedder)[search("deposit for site150", index=index).candidates[0].passage]
    assert ("site150" in cut.text, cut.table_header) == (True, "| Site | Deposit |")
    assert not search(
        "deposit for site150", index=index, max_tokens=embedder.tokens.count(cut.text)
    ).candidates
