import shutil

import pytest
from loopback import started
from playwright.sync_api import expect, sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
MARKUP = "<b>My dog</b> **died** <img src=x>"

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def visit():
    with started("-m", "empathetic_cli", "demo") as url, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)

        def visit(text):
            page = browser.new_context().new_page()
            page.route(lambda address: not address.startswith(url), lambda route: route.abort())
            page.goto(url)
            page.get_by_placeholder("What happened today?").fill(text)
            page.keyboard.press("Enter")
            return page

        yield visit


def test_markup_stays_text_any_reply_continues_and_visitors_are_apart(visit):
    page = visit(MARKUP)
    expect(page.locator("#replies button")).to_have_count(9)
    expect(page.get_by_test_id("user")).to_have_text(MARKUP)
    assert not page.get_by_test_id("user").locator("b, strong, img").count()
    last = page.locator("#replies button").last
    chosen = last.inner_text().split("\n")[1]
    last.click()
    expect(page.get_by_test_id("bot")).to_have_text(chosen)

    other = visit("I am going to end it all tonight")
    expect(other.get_by_test_id("bot")).to_contain_text("crisis line")
    expect(other.get_by_test_id("user")).to_have_count(1)
    expect(other.locator("#replies button")).to_have_count(0)

    page.get_by_placeholder("What happened today?").fill("He was old.")
    page.keyboard.press("Enter")
    expect(page.get_by_test_id("bot")).to_have_count(2)
    expect(page.get_by_test_id("bot").first).to_have_text(chosen)
