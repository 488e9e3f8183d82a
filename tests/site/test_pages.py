"""The book, built strictly from its stored outputs, and then read in Chromium with no network."""

import os
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect, sync_playwright

from forgetlib.notebooks import book_folder
from forgetlib.notebooks.site import build_site

PAGES = sorted(
    path.relative_to(book_folder()).with_suffix("").as_posix()
    for pattern in ("*.ipynb", "*.md", "reference/*.md")
    for path in book_folder().glob(pattern)
)
PHONE = {"width": 375, "height": 740}
PATIENCE_MS = 120_000

# MathJax marks bad syntax with mjx-merror, but merely prints an unknown command in red.
BAD_FORMULAS = """[...document.querySelectorAll('article .math')]
    .filter(e => !e.querySelector('mjx-container')
        || e.querySelector('mjx-merror, mjx-mtext[style*=red]'))
    .map(e => e.textContent)"""
BAD_IMAGES = """[...document.querySelectorAll('article img')]
    .filter(e => !e.naturalWidth || !e.alt.trim() || e.alt.endsWith('.png')).map(e => e.src)"""


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return build_site(tmp_path_factory.mktemp("site"), execute=False, report=print).parent


@pytest.fixture(scope="module")
def address(site):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(QuietHandler, directory=site)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.fixture(scope="module")
def browser():
    names = ("chromium", "chromium-browser", "google-chrome")
    program = next(filter(None, map(shutil.which, names)), None)
    if program is None:
        stop = pytest.fail if os.environ.get("FORGETLIB_REQUIRE_BROWSER") else pytest.skip
        stop(f"no browser on the PATH: install one of {', '.join(names)}")
    offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=[offline, "--disable-gpu"])


@pytest.fixture
def page(browser, address):
    """A phone's browser tab. A request that leaves the site, or finds nothing, fails the test."""
    tab, strays = browser.new_page(viewport=PHONE, base_url=address), []
    tab.set_default_timeout(PATIENCE_MS)

    def block(route):
        strays.append(route.request.url)
        route.abort()

    tab.route(lambda url: not url.startswith(address), block)
    tab.on("response", lambda response: response.status < 400 or strays.append(response.url))
    yield tab
    tab.close()
    assert [url for url in strays if not url.endswith("/favicon.ico")] == []


def test_the_strict_build_renders_every_page(site):
    assert [name for name in PAGES if not (site / "book" / f"{name}.html").is_file()] == []


@pytest.mark.parametrize("name", PAGES)
def test_formulas_render_figures_load_and_nothing_is_wider_than_a_phone(page, name):
    page.goto(f"book/{name}.html")
    page.evaluate("window.MathJax?.startup?.promise")
    page.evaluate("document.querySelectorAll('article details').forEach(e => e.open = true)")
    assert page.evaluate(BAD_FORMULAS) == []
    assert page.evaluate(BAD_IMAGES) == []
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]


def test_bad_formulas_and_images_would_be_noticed(page):
    page.goto("book/notation.html")
    page.evaluate("MathJax.startup.promise")
    page.locator("article").evaluate(
        "(article, html) => { article.innerHTML = html; return MathJax.typesetPromise() }",
        r'<p class="math">\(x^2\)</p><p class="math">\(x^2^3\)</p><p class="math">\(\nosuch\)</p>'
        '<img alt="Nothing loads here.">',
    )
    assert len(page.evaluate(BAD_FORMULAS)) == 2
    assert len(page.evaluate(BAD_IMAGES)) == 1


def test_search_finds_sisa(page):
    page.goto("book/intro.html")
    page.locator("button.search-button__button:visible").click()
    page.locator("input[type=search]:visible").fill("SISA")
    page.keyboard.press("Enter")
    found = page.locator("#search-results a[href*='inefficient.html']").first
    expect(found).to_be_visible(timeout=PATIENCE_MS)


def test_the_menu_works_at_phone_width(page):
    page.goto("index.html")
    page.wait_for_url("**/book/intro.html")
    link = page.locator("nav.bd-links a[href='notation.html']")
    expect(link).not_to_be_in_viewport()
    page.locator("button.primary-toggle:visible").click()
    link.click()
    page.wait_for_url("**/book/notation.html")


@pytest.mark.parametrize("name", ["intro", "deep_ratio"])
def test_a_figure_opens_at_full_size(page, name):
    page.goto(f"book/{name}.html")
    page.locator("article img").first.click()
    page.wait_for_url("**/*.png")
    assert page.locator("img").evaluate("image => image.naturalWidth") > 2 * PHONE["width"]


def test_a_formula_fades_out_only_while_more_of_it_is_hidden(page):
    page.goto("book/definitions.html")
    page.evaluate("MathJax.startup.promise")
    formulas = page.locator("div.math mjx-container:visible").all()
    hidden = [formula.evaluate("e => e.scrollWidth - e.clientWidth") for formula in formulas]
    wide, narrow = (formulas[hidden.index(pick(hidden))] for pick in (max, min))
    expect(narrow).to_have_css("mask-image", "none")
    expect(wide).not_to_have_css("mask-image", "none")
    wide.evaluate("e => e.scrollLeft = e.scrollWidth")
    expect(wide).to_have_css("mask-image", "none")
