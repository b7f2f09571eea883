import math

import numpy as np
import pytest

from worker.index.bm25 import Postings, Vocabulary, bm25


def scores(query, texts, live=None, language="english"):
    live = np.array(live or [True] * len(texts))
    [result] = bm25(query, [(Postings(texts, Vocabulary(language)), live)], language)
    return result.tolist()


@pytest.mark.parametrize(
    ("stored", "query"),
    [
        ("我喜欢北京烤鸭", "烤鸭"),
        ("我喜欢北京烤鸭", "鸭"),
        ("東京タワーに行きました", "タワー"),
        ("서울에서 만나요", "서울"),
        ("ฉันชอบกาแฟ", "กาแฟ"),
        ("用Redis存储", "redis"),
        ("Košice", "kosice"),
        ("kosice", "KOŠICE"),
        ("Kos\u030cice", "Košice"),
        ("Łódź", "lodz"),
        ("Straße", "STRASSE"),
        ("Москва", "москва"),
        ("زَارَ مُحَمَّدٌ", "محمد"),
        ("שָׁלוֹם", "שלום"),
        ("Will is her son.", "Who is Will?"),
        ("Will is her son.", "will"),
        ("She works in IT.", "IT jobs"),
        ("ＡＢＣ", "abc"),
        ("She was running migrations.", "runs migration"),
        ("failed (ERR_CONN-42), again", "err_conn-42"),
        ("see worker/lexical.py", "lexical"),
        ("a title", 'title:"a" AND ( -NOT* ['),
        ("before\0after </s>", "after"),
    ],
)
def test_a_query_matches_its_text_and_no_other(stored, query):
    found, other = scores(query, [stored, "something else, 上海"])
    assert found > 0
    assert other == 0


def test_the_language_sets_the_stems_and_the_stop_words():
    assert scores("will it rain", ["it will do"]) == [0]
    assert scores("will it rain", ["it will do"], language="none") != [0]
    assert scores("Wohnungen", ["Wohnung"]) == [0] != scores("Wohnungen", ["Wohnung"], language="german")


def test_a_whole_identifier_beats_its_scattered_parts():
    whole, scattered = scores("ERR_CONN-42", ["ERR_CONN-42 came up", "ERR_CONN-7 came 42"])
    assert whole > scattered > 0


def test_adjacent_characters_beat_scattered_ones():
    adjacent, scattered = scores("烤鸭", ["北京烤鸭", "烤鱼和鸭"])
    assert adjacent > scattered


@pytest.mark.parametrize("query", ["", "  ", '"a" AND (', "?!", "unheard"])
def test_a_query_without_a_known_term_matches_nothing(query):
    assert scores(query, ["plain words", "", "..."]) == [0, 0, 0]


def test_texts_without_any_term_can_be_searched():
    assert scores("word", ["", "the"]) == [0, 0]


def test_scores_follow_the_formula():
    rarity = math.log(1 + (3 - 2 + 0.5) / (2 + 0.5))
    expected = [
        rarity * n * 2.2 / (n + 1.2 * (0.25 + 0.75 * size / 2)) for n, size in [(2, 3), (1, 1), (0, 2)]
    ]
    assert scores("cat", ["cat cat dog", "cat", "dog bird"]) == pytest.approx(expected)


def test_dead_rows_leave_no_trace_in_the_statistics():
    masked = scores("cat dog", ["cat dog", "dog", "cat cat cat bird"], live=[True, True, False])
    assert masked[:2] == scores("cat dog", ["cat dog", "dog"])


def test_every_word_of_a_huge_query_counts():
    words = [f"w{n}" for n in range(36_000)]
    assert scores(" ".join(words) + " " + "x" * 100_000, ["w18000", "other"])[0] > 0
