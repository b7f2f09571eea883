"""The inspector in headless Chromium, against `recallq serve`.

These tests are one module because Playwright holds the thread's event loop for as long as its browser runs.
"""

import re
import shutil
from contextlib import contextmanager
from urllib.parse import urlencode

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

from recallq import Client, Document, Fact, Skill
from tests.support.rig import Server
from tests.support.serving import TOKEN, serving
from tests.support.store_steps import claim, entry

BROWSERS = ["chromium", "chromium-browser", "google-chrome"]
MARKUP = '<img src=x onerror="document.title=1"><script>alert(1)</script> `code` &amp;'
ALICE = [
    Fact(id="name", text="The user's name is Alice.", pinned=True),
    Fact(id="diet", text="Alice is vegetarian.", tags=["food"]),
    Fact(id="sister", text="Alice's sister Eva has her birthday on 4 May and collects jazz records."),
    Fact(id="knee", text="Alice is recovering from an operation on her left knee.", sensitive=True),
    Skill(name="find-flights", description="Searches for flights and compares their prices."),
    Document(id="runbook", title="Runbook", text="Take a verified backup before you apply a migration."),
]


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, BROWSERS)), None)
    assert path, f"these tests need one of {BROWSERS} on PATH"
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture(scope="module")
def url(_shared_deployment):
    with serving(_shared_deployment.url) as api:
        yield api.url


@pytest.fixture(scope="module")
def _bare_site():
    with Server() as server, serving(server.url) as api:
        api.server = server
        yield api


@pytest.fixture
def bare(_bare_site):
    """A server on an empty Redis, with no workers."""
    _bare_site.server.redis.flushall()
    with Client(_bare_site.server.url) as _bare_site.client:
        yield _bare_site


@pytest.fixture
def page(browser):
    """A tab. The test fails on a script error, a breach of the policy or a request to another origin."""
    faults, origins = [], set()
    with browser.new_context() as context:
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda request: origins.add(httpx.URL(request.url).netloc))
        yield page
    assert faults == []
    assert len(origins) == 1


def enter(page, url, **address):
    page.goto(f"{url}/#{urlencode(address)}")
    page.get_by_label("API token").fill(TOKEN)
    page.keyboard.press("Enter")


def click(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def row(within, text):
    return within.get_by_role("row").filter(has_text=text)


def texts(page):
    return page.locator("td > .row-link")


def search(page, query):
    page.get_by_role("searchbox").fill(query)
    page.keyboard.press("Enter")


def run_turn(page, message):
    page.get_by_label("Message", exact=True).fill(message)
    page.keyboard.press("Control+Enter")


@contextmanager
def editing(page, text):
    """Open a memory's panel, and wait afterwards until it has closed."""
    texts(page).filter(has_text=text).click()
    panel = page.get_by_role("dialog", name="Memory")
    yield panel
    expect(panel).to_be_hidden()


def test_the_page_needs_no_token_and_opens_nothing_else(bare):
    with httpx.Client(base_url=bare.url) as http:
        policy = http.get("/").headers["content-security-policy"]
        assert "default-src 'none'" in policy
        assert "unsafe" not in policy
        assert http.get("/inspector/main.js").headers["content-type"].startswith("text/javascript")
        assert [http.get(path).status_code for path in ("/inspector/files.py", "/v1/scopes")] == [401, 401]
        assert http.post("/").status_code == 401


def test_only_the_right_token_opens_it_until_signing_out(page, bare):
    bare.client.remember("alice", ALICE)
    page.goto(bare.url)
    page.get_by_label("API token").fill("špatný")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_have_text("The server refused this token.")
    page.keyboard.type(TOKEN)
    page.keyboard.press("Enter")
    expect(texts(page)).to_have_count(len(ALICE))
    page.reload()
    expect(texts(page)).to_have_count(len(ALICE))
    assert TOKEN not in page.url + str(page.context.storage_state())

    click(page, "Sign out")
    expect(page.get_by_label("API token")).to_be_visible()
    assert page.evaluate("sessionStorage.length") == 0
    page.evaluate("sessionStorage.setItem('recallq-token', 'since-changed')")
    page.reload()
    expect(page.get_by_role("alert")).to_have_text("The server refused this token.")


def test_a_first_fact_can_be_stored_found_and_edited_by_keyboard(page, bare):
    enter(page, bare.url)
    expect(page.get_by_text("Nothing is remembered yet")).to_be_visible()
    page.get_by_role("button", name="Name a scope").press("Enter")
    page.keyboard.type("a&b #1\n")
    page.locator(".state").get_by_role("button", name="Add a fact").press("Enter")
    page.keyboard.type("Likes tea")
    page.keyboard.press("Control+Enter")
    expect(texts(page)).to_have_text(["Likes tea"])

    for key in ["/", "ArrowDown", "Enter"]:
        page.keyboard.press(key)
    expect(page.get_by_label("Text", exact=True)).to_be_focused()
    page.keyboard.press("End")
    page.keyboard.type(" with milk")
    for _ in range(2):
        page.keyboard.press("Escape")
        page.get_by_role("dialog", name="Discard your edits?").press("Escape")
    page.keyboard.press("Control+Enter")
    expect(texts(page)).to_have_text(["Likes tea with milk"])
    expect(texts(page)).to_be_focused()
    assert [fact.text for fact in bare.client.memories("a&b #1")] == ["Likes tea with milk"]


def test_a_scope_is_found_by_the_start_of_its_name(page, bare):
    for number in range(60):
        bare.client.remember(f"user-{number:02}", [Fact(text=f"Is number {number}.")])
    enter(page, bare.url)
    expect(texts(page)).to_have_text(["Is number 0."])
    page.get_by_role("button", name="Scope").click()
    expect(page.get_by_text("There are more.")).to_be_visible()
    page.keyboard.type("user-5")
    expect(page.get_by_role("listitem")).to_have_count(11)
    click(page, "user-59")
    expect(texts(page)).to_have_text(["Is number 59."])


def test_a_large_scope_is_read_a_page_at_a_time_and_filtered_to_its_end(page, bare):
    bare.client.remember("alice", ALICE)
    bare.client.remember("alice", [Fact(text=f"Note {number}") for number in range(1_100)])
    enter(page, bare.url)
    expect(page.get_by_text("1–50 of 1,106 memories")).to_be_visible()
    click(page, "Older")
    expect(texts(page)).to_have_text([f"Note {number}" for number in range(1_049, 999, -1)])

    page.get_by_label("State").select_option("Sensitive")
    expect(texts(page)).to_have_text([ALICE[3].text])
    page.get_by_label("Kind").select_option("Skills")
    click(page, "Clear the filters")
    page.get_by_label("Tag").fill("food")
    page.keyboard.press("Enter")
    expect(texts(page)).to_have_text(["Alice is vegetarian."])
    page.get_by_label("Tag").clear()
    page.get_by_label("Search by").select_option("Exact text")
    search(page, "VERIFIED BACKUP")
    expect(texts(page)).to_contain_text(["Runbook"])


def test_an_edit_changes_only_what_was_edited(page, bare):
    metadata = {"user": 2**63 - 1}
    fact = Fact(
        id="f", text="One\r\ntwo", tags=["a, b"], examples=["Two\nlines"], metadata=metadata, sensitive=True
    )
    bare.client.remember("alice", [fact])
    enter(page, bare.url)
    with editing(page, "One") as panel:
        click(panel, "Add tag")
        page.keyboard.type("c")
        shown = panel.get_by_label("Metadata").input_value()
        panel.get_by_label("Metadata").fill("{")
        click(panel, "Save")
        expect(panel.get_by_role("alert")).to_contain_text("Metadata is not JSON")
        panel.get_by_label("Metadata").fill(shown.replace("user", "owner"))
        bare.client.update("alice", "f", pinned=True)  # by someone else, meanwhile
        click(panel, "Save")
    edits = {"tags": ("a, b", "c"), "metadata": {"owner": 2**63 - 1}, "pinned": True}
    assert bare.client.get("alice", "f") == fact.model_copy(update=edits)


def test_a_fact_is_pinned_retired_restored_and_forgotten(page, url, deployment):
    client = deployment.client
    client.remember("alice", [*ALICE, Fact(id="fish", text="Alice now eats fish too.")])
    client.wait_embedded("alice")
    enter(page, url)
    diet = row(page, "vegetarian")
    click(diet, "Pin")
    expect(diet).to_contain_text("pinned")
    assert client.get("alice", "diet").pinned
    click(page, "Undo")
    expect(diet).not_to_contain_text("pinned")

    for choice, successor in [("eats fish", "fish"), ("Nothing replaces it", "(nothing)")]:
        with editing(page, "vegetarian") as panel:
            click(panel, "Retire…")
            page.get_by_role("dialog", name="Retire").get_by_role("button", name=choice).click()
        assert client.get("alice", "diet").replaced_by == successor
        click(diet, "Restore")
        expect(diet).not_to_contain_text("retired")
    assert client.get("alice", "diet") == ALICE[1]

    with editing(page, "vegetarian") as panel:
        click(panel, "Forget…")
        click(page.get_by_role("dialog", name="Forget this fact?"), "Cancel")
        assert client.get("alice", "diet")
        click(panel, "Forget…")
        click(page, "Forget")
    expect(page.get_by_text("6 memories, newest first")).to_be_visible()
    assert client.get("alice", "diet") is None

    search(page, "leg surgery")
    expect(texts(page).first).to_have_text(ALICE[3].text)


def test_keeping_one_near_duplicate_retires_the_others(page, url, deployment):
    deployment.client.remember("alice", [*ALICE, Fact(id="again", text="Alice is a vegetarian.")])
    deployment.client.wait_embedded("alice")
    enter(page, url, view="duplicates")
    expect(texts(page)).to_have_count(2)
    click(row(page, "Alice is a vegetarian."), "Keep this one")
    expect(row(page, "Alice is vegetarian.")).to_contain_text("retired")
    assert deployment.client.get("alice", "diet").replaced_by == "again"
    page.reload()
    expect(page.get_by_text("No near-duplicates")).to_be_visible()


def test_a_large_scope_is_compared_only_when_asked(page, bare):
    for first in (0, 6_000):
        bare.client.remember("alice", [Fact(text=f"Note {first + number}") for number in range(6_000)])
    enter(page, bare.url, view="duplicates")
    expect(page.get_by_text("This scope has 12,000 facts")).to_be_visible()
    assert bare.client.store.status().queues["search"].backlog == 0


def test_a_turn_shows_every_candidate_and_the_prompt_block(page, url, deployment):
    deployment.client.remember("alice", ALICE)
    history, message = "My sister's birthday is coming up", "What should I get her?"
    selection = deployment.client.select("alice", message, history=[history], explain=True)
    assert {candidate.fate == "selected" for candidate in selection.explain} == {True, False}
    enter(page, url, view="turn")
    click(page, "Add earlier message")
    page.keyboard.type(history)
    run_turn(page, message)
    expect(row(page, ALICE[0].text)).to_contain_text("pinned")
    assert page.locator("pre").text_content() == selection.prompt()
    for candidate in selection.explain:
        cells = row(page, candidate.text).get_by_role("cell").all_text_contents()
        figures = [float(cell.replace("−", "-")) if cell else None for cell in cells[1:3]]
        assert figures == pytest.approx([candidate.relevance, candidate.threshold], abs=0.0051)
        assert cells[3].startswith(candidate.fate.replace("_", " "))


def test_one_click_teaches_a_fact_that_was_not_even_a_candidate(page, url, deployment):
    trips = [
        Fact(text=f"Alice went out for a weekend trip to lake number {number}.") for number in range(150)
    ]
    deployment.client.remember("alice", [*ALICE, *trips])
    deployment.client.wait_embedded("alice")
    message = "Where could we go out for a weekend trip?"
    enter(page, url, view="turn")
    run_turn(page, message)
    search(page, "jazz records")
    found = row(page.get_by_role("region", name="Found by search"), "sister Eva")
    expect(found).to_contain_text("not shortlisted")
    click(found, "Add as example")
    expect(found).to_contain_text("selected")
    expect(page.locator("pre")).to_contain_text("sister Eva")
    assert deployment.client.get("alice", "sister") == ALICE[2].model_copy(update={"examples": (message,)})
    click(page, "Undo")
    expect(page.locator(".banner", has_text="No longer selected")).to_contain_text("sister Eva")


def test_markup_stays_text_and_no_view_overflows_a_narrow_window(page, url, deployment):
    long = "W" * 300
    facts = [Fact(id=MARKUP + end, text=f"{MARKUP} {long}{end}", tags=[MARKUP], pinned=True) for end in ".!"]
    deployment.client.remember(MARKUP, [*facts, Skill(name=MARKUP, description=long)])
    deployment.client.wait_embedded(MARKUP)
    page.set_viewport_size({"width": 360, "height": 640})
    enter(page, url)

    def check(shown):
        expect(shown.first).to_be_visible()
        assert page.locator("main img, main script, dialog img, dialog script").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= 360

    check(texts(page).filter(has_text=MARKUP))
    with editing(page, long[:180]) as panel:
        expect(panel.get_by_label("Name", exact=True)).to_have_value(MARKUP)
        check(panel.get_by_text(MARKUP))
        page.keyboard.press("Escape")
    page.get_by_role("link", name="Try a turn").click()
    run_turn(page, MARKUP)
    check(page.locator("pre").filter(has_text=MARKUP))
    page.get_by_role("link", name="Duplicates").click()
    check(texts(page).filter(has_text=MARKUP))
    page.get_by_role("link", name="Health").click()
    check(page.get_by_text("Ready for turns", exact=True))
    expect(row(page.get_by_role("region", name="Workers"), "ready")).to_have_count(4)
    expect(row(page.get_by_role("region", name="Latency"), "Turns")).to_contain_text(re.compile(r"\d m?s"))


def test_it_follows_the_systems_light_or_dark(page, bare):
    page.goto(bare.url)

    def brightness(scheme, colour):
        page.emulate_media(color_scheme=scheme)
        return int(re.search(r"\d+", page.evaluate(f"getComputedStyle(document.body).{colour}"))[0])

    assert brightness("light", "color") < 64 < 192 < brightness("light", "backgroundColor")
    assert brightness("dark", "backgroundColor") < 64 < 192 < brightness("dark", "color")


def test_health_shows_parked_work_and_a_switch_and_keeps_itself_current(page, bare):
    store = bare.client.store
    store.revisions.record_first(entry("old"))
    bare.client.remember("alice", ALICE[1:2])
    lease, (claimed,) = claim(store)
    store.vectors.park(lease, claimed, "its vector is not finite")
    enter(page, bare.url, view="health")
    expect(page.get_by_text("Not ready for turns")).to_be_visible()
    expect(row(page, "its vector is not finite")).to_contain_text("diet")
    store.revisions.start(entry("new"), automatic=True)
    switch = page.get_by_role("region", name="Switching from old to new")
    expect(switch).to_contain_text("0 of 1 memory embedded")
    expect(switch).to_contain_text("no bulk worker runs")


def test_a_wait_and_a_failure_name_their_cause_and_can_be_retried(page, bare):
    bare.client.remember("alice", ALICE)
    enter(page, bare.url, view="turn")
    run_turn(page, "Hello")
    expect(page.get_by_text("no rerank worker is ready")).to_be_visible()
    bare.client.erase("alice")  # which ends the turn, and its request
    expect(page.get_by_text("No candidates")).to_be_visible()
    bare.client.remember("alice", ALICE)

    bare.server.kill()
    try:
        page.get_by_role("link", name="Memories").click()
        expect(page.get_by_role("alert")).to_contain_text("Redis")
    finally:
        bare.server.start()
    page.context.set_offline(True)
    click(page, "Try again")
    expect(page.get_by_role("alert")).to_contain_text("The server did not answer")
    page.context.set_offline(False)
    click(page, "Try again")
    expect(texts(page)).to_have_count(len(ALICE))
