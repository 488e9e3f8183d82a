"""The explorer, opened from disk in Chromium with no network, against `forgetlib bounds`."""

import contextlib
import io
import itertools
import json
import math
import re
import shlex
from dataclasses import asdict
from urllib.parse import parse_qsl, urlencode, urlsplit

import numpy as np
import pytest
from matplotlib.colors import to_rgb
from playwright.sync_api import expect
from typer.main import get_command

from forgetbook.frozen_resnet.record import read_record
from forgetbook.frozen_resnet.views import LIPSCHITZ, proved
from forgetlib.cli import app, main
from forgetlib.convex import Softmax, digits_experiment, synthetic_experiment
from forgetlib.notebooks import book_folder
from forgetlib.plots.style import REGIME_COLOURS
from forgetlib.rounding import round_down, round_up
from forgetlib.theory import Bounds, Setting, bounds
from forgetlib.theory.regimes import LARGEST_INEFFICIENT_SAVING, REGIMES

COMMAND = get_command(app)  # built once, since `main` would build it for each of 1,300 cases
LABELS = {
    "lipschitz": "Gradient bound L",
    "mu": "Strong convexity μ",
    "dim": "Parameters d",
    "forget_fraction": "Forget fraction",
    "epsilon": "Privacy ε",
    "delta": "Privacy δ",
    "excess": "Target excess risk e",
    "regularised": "Only regularised losses",
    "gaussian": "Ask for the whole Gaussian curve",
}
START = dict(zip(LABELS, (25, 1, 2, 0.01, 1, 1e-5, 0.1, True, False), strict=True))
TIMES = ("retrain_lower", "retrain_upper", "unlearn_lower", "unlearn_upper")
FLAGS = [
    {"regularised": regularised, "gaussian": gaussian}
    for regularised, gaussian in itertools.product([False, True], repeat=2)
]
EXTREMES = [
    *({"dim": dim} for dim in (1, 2**53 + 1, 10**120, 10**308)),
    *({"forget_fraction": share} for share in (5e-324, 1e-200, 0.5, 1 - 1e-16)),
    *({"epsilon": epsilon} for epsilon in (5e-324, 1e-12, 1e-4, 800, 1e12, 1e308)),
    *({"delta": delta} for delta in (5e-324, 1e-300, 0.5, 0.999)),
    *({"excess": excess} for excess in (7.82e-99, 1e-30, 78.125, 78.12499999999999, 1e308)),
    *({"excess": 78.125 / square} for square in (4, 16, 25, 100)),  # a bound is whole already
    {"lipschitz": 1e150, "mu": 1e-5, "excess": 1e300},
    {"lipschitz": 1e-200, "mu": 1e-100, "excess": 1e-305},
    {"lipschitz": 1, "mu": 3, "excess": 1 / 24},  # e0 as printed, a last digit short
    {"epsilon": 1e-9, "delta": 1e-12, "forget_fraction": 1e-15, "excess": 1e-20},
]

# Whole numbers cross as text, since JSON's numbers are floats in a browser.
COMPUTE = """cases => cases.map(({dim, forget_fraction: forgetFraction, ...rest}) => {
    const settings = {...rest, forgetFraction, dim: BigInt(dim)};
    const found = Explorer.theory.bounds(settings);
    const {e0, kappa, regime, retrainLower, retrainUpper, unlearnLower, unlearnUpper} = found;
    const times = [retrainLower, retrainUpper, unlearnLower, unlearnUpper].map(String);
    return {e0, kappa, regime, times};
})"""
REGIMES_AT = """(svg, places) => {
    const {width, height} = svg.querySelector('svg').viewBox.baseVal;
    const paths = [...svg.querySelectorAll('[data-regime]')];
    return places.map(([x, y]) => paths
        .filter(path => path.isPointInFill(new DOMPoint(x * width, y * height)))
        .map(path => path.dataset.regime).join());
}"""


@pytest.fixture(scope="module")
def tab(site, browser):
    """One tab for all tests, as wide as a phone, and a list of what the explorer did wrong."""
    page, faults = browser.new_page(viewport={"width": 375, "height": 740}, offline=True), []
    page.set_default_timeout(120_000)
    page.on("pageerror", lambda error: "/explorer/" in error.stack and faults.append(error))
    # Leaving a page aborts its open requests, such as the one for its icon.
    page.on("requestfailed", lambda sent: "ABORTED" in sent.failure or faults.append(sent.url))
    page.goto((site / "book" / "explorer.html").as_uri())
    return page, faults


@pytest.fixture
def page(tab):
    page, faults = tab
    page.emulate_media(media="screen")
    choose(page, "Synthetic")
    enter(page, regularised=START["regularised"], gaussian=START["gaussian"])
    yield page
    assert faults == []


def visit(page, query=""):
    page.goto(urlsplit(page.url)._replace(query=query, fragment="").geturl())


def choose(page, preset):
    page.get_by_role("button", name=preset).click()


def control(page, name):
    role = "checkbox" if isinstance(START[name], bool) else "textbox"
    return page.get_by_role(role, name=LABELS[name])


def enter(page, **settings):
    for name, value in settings.items():
        if isinstance(value, bool):
            control(page, name).set_checked(value)
        else:
            control(page, name).fill(str(value))


def entered(page):
    return {
        name: control(page, name).is_checked()
        if isinstance(start, bool)
        else (int if name == "dim" else float)(control(page, name).input_value())
        for name, start in START.items()
    }


def shown(page, name):
    return page.locator(f"[data-shows={name}]").text_content()


def shown_numbers(page, name):
    digits = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-", ",")
    text = shown(page, name).replace("×10", "e").translate(digits)
    return [float(end) for end in text.split(" to ")]


def point(page, axis):
    """Where the point is in its panel, in shares of the width and of the height from the top."""
    circle = page.locator(f"[data-axis={axis}] circle")
    return [float(circle.get_attribute(name).rstrip("%")) / 100 for name in ("cx", "cy")]


def arguments(settings):
    options = {f"--{name.replace('_', '-')}": value for name, value in settings.items()}
    return ["bounds"] + [
        option if value is True else f"{option}={value}"
        for option, value in options.items()
        if value is not False
    ]


def calculator(words):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        COMMAND([*words, "--json"], standalone_mode=False)
    return Bounds(**json.loads(printed.getvalue()))


def assert_shows(page, settings):
    found = calculator(arguments(settings))
    program, *words = shlex.split(shown(page, "command"))
    assert (program, calculator(words)) == ("forgetlib", found)
    assert shown(page, "regime") == found.regime
    assert shown(page, "conclusion") == f"{found.conclusion}."
    assert shown(page, "hypotheses") == found.hypotheses
    assert shown_numbers(page, "kappa") == [round_up(found.kappa, 3)]
    assert shown_numbers(page, "e0") == [float(f"{found.e0:.6g}")]
    for time in ("retrain", "unlearn"):
        lower, upper = getattr(found, f"{time}_lower"), getattr(found, f"{time}_upper")
        ends = {lower if lower < 10**9 else round_down(lower, 4)}
        ends |= {upper if upper < 10**9 else round_up(upper, 4)}
        assert shown_numbers(page, time) == sorted(ends)


def assert_agrees(page, cases):
    """Exactly, but for the last digits of kappa and of the counts that the page does not print."""
    answers = page.evaluate(COMPUTE, [case | {"dim": str(case["dim"])} for case in cases])
    for case, answer in zip(cases, answers, strict=True):
        found = calculator(arguments(case))
        assert (float(answer["e0"]), answer["regime"]) == (found.e0, found.regime), case
        assert math.isclose(answer["kappa"], found.kappa, rel_tol=1e-11), case
        for name, steps in zip(TIMES, map(int, answer["times"]), strict=True):
            wanted = getattr(found, name)
            slack = 0 if name.startswith("retrain") else wanted // 10**10
            assert abs(steps - wanted) <= slack, (name, case)
    return {answer["regime"] for answer in answers}


@pytest.mark.parametrize("flags", FLAGS, ids=str)
def test_a_grid_through_every_regime_agrees_with_the_command(page, flags):
    grid = {
        "dim": [1, 650, 10**7],
        "forget_fraction": [1e-6, 0.01, 0.3],
        "epsilon": [0.01, 1, 300],
        "excess": [100, 30, 0.7, 0.01, 1e-5, 1e-13],
    }
    cases = [
        START | flags | dict(zip(grid, row, strict=True))
        for row in itertools.product(*grid.values())
    ]
    assert assert_agrees(page, cases) == set(REGIMES)


@pytest.mark.parametrize("flags", FLAGS, ids=str)
def test_extreme_values_agree_with_the_command(page, flags):
    assert_agrees(page, [START | flags | extreme for extreme in EXTREMES])


def test_random_settings_agree_with_the_command(page):
    rng = np.random.default_rng(0)
    powers = {
        "lipschitz": (0, 2),
        "mu": (-3, 0),
        "dim": (0, 4),
        "forget_fraction": (-5, -0.1),
        "epsilon": (-4, 3),
        "delta": (-12, -1),
        "excess": (-7, 1),
    }
    cases = [{name: 10 ** rng.uniform(*ends) for name, ends in powers.items()} for _ in range(300)]
    cases = [case | FLAGS[k % 4] | {"dim": int(case["dim"])} for k, case in enumerate(cases)]
    assert assert_agrees(page, cases) == set(REGIMES)


@pytest.mark.parametrize(
    ("regime", "changes"),
    [
        ("solved", {"excess": 1e308}),
        ("trivial", {"excess": 60, "mu": 0.7}),
        ("efficient", {"forget_fraction": 1e-4}),  # the page suggests this one
        ("undecided", {"regularised": False}),
        ("inefficient", {"dim": 10**30, "gaussian": True, "lipschitz": 3.3, "excess": 7e-21}),
        ("inefficient", {"epsilon": 0.02, "delta": 1e-9, "excess": 3e-6}),
    ],
)
def test_typed_values_show_what_the_command_prints(page, regime, changes):
    enter(page, **changes)
    assert shown(page, "regime") == regime
    assert_shows(page, START | changes)


@pytest.mark.parametrize(
    ("name", "label", "axis"),
    [
        ("dim", "Parameters d", "dim"),
        ("forget_fraction", "Forget fraction", "forgetFraction"),
        ("epsilon", "Privacy epsilon", "epsilon"),
        ("delta", "Privacy delta", None),
        ("excess", "Target excess risk", "dim"),
    ],
)
def test_a_slider_works_by_keyboard_from_end_to_end(page, name, label, axis):
    slider, values, places = page.get_by_role("slider", name=label), [], []
    for keys in (["Home"], ["ArrowRight"] * 3, ["End"]):
        for key in keys:
            slider.press(key)
        values.append(float(control(page, name).input_value()))
        assert float(slider.get_attribute("aria-valuetext")) == values[-1]
        assert_shows(page, entered(page))
        if axis:
            x, y = point(page, axis)
            places.append(1 - y if name == "excess" else x)
    assert values[1] == pytest.approx(2 * values[0], rel=0.05)
    if axis:
        assert 0 <= places[0] < places[1] < 0.1 < 0.9 < places[2] <= 1


def test_a_typed_value_moves_its_slider_and_may_lie_beyond_it(page):
    slider, rings = page.get_by_role("slider", name="Parameters d"), ".explorer-beyond"
    enter(page, dim="1e6")
    assert "--dim 1000000 " in shown(page, "command")
    assert page.locator(rings).count() == 0
    slider.press("ArrowRight")
    assert entered(page)["dim"] == 1_300_000
    enter(page, dim=10**15)
    assert (entered(page)["dim"], page.locator(rings).count()) == (10**15, 1)


@pytest.mark.parametrize(
    ("axis", "name", "ends"),
    [
        ("dim", "dim", (0, 10)),
        ("forgetFraction", "forget_fraction", (-8, 0)),
        ("epsilon", "epsilon", (-2, 4)),
    ],
)
def test_a_panel_shows_the_librarys_regimes_in_the_books_colours(page, axis, name, ends):
    settings = START | {"forget_fraction": 1e-4, "delta": 1e-3, "gaussian": True}
    enter(page, **settings)
    panel, e0, share_ends = page.locator(f"[data-axis={axis}]"), 78.125, (1, -12)

    def at(place, ends):
        return 10 ** (ends[0] + place * (ends[1] - ends[0]))

    def regime(x, y):
        value = round(at(x, ends)) if name == "dim" else at(x, ends)
        cell = settings | {name: value, "excess": at(y, share_ends) * e0}
        constants = {key: cell.pop(key) for key in ("lipschitz", "mu", "dim", "forget_fraction")}
        return bounds(Setting(**constants), **cell).regime

    x, y = point(page, axis)
    assert (at(x, ends), at(y, share_ends) * e0) == pytest.approx((settings[name], 0.1))
    columns, rows = map(int, panel.locator("svg").get_attribute("viewBox").split()[2:])
    cells = itertools.product(range(0, columns, 6), range(0, rows, 4))
    centres = [[(column + 0.5) / columns, (row + 0.5) / rows] for column, row in cells]
    drawn = panel.evaluate(REGIMES_AT, centres)
    assert drawn == [regime(*centre) for centre in centres]
    assert set(drawn) == set(REGIMES)
    for each in REGIMES:
        colour = tuple(round(255 * part) for part in to_rgb(REGIME_COLOURS[each]))
        expect(panel.locator(f"[data-regime={each}]")).to_have_css("fill", f"rgb{colour}")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"dim": "2.5"}, "must be a whole number, at least 1, not 2.5"),
        ({"dim": "0"}, "must be a whole number"),
        ({"dim": "1,000"}, "must be a number, written like"),
        ({"forget_fraction": "1"}, "must lie strictly between 0 and 1, not 1"),
        ({"epsilon": "-1"}, "ε must be a positive number, not -1"),
        ({"epsilon": ""}, "must be a number"),
        ({"delta": "0"}, "must lie strictly between 0 and 1"),
        ({"delta": "5e-324", "epsilon": "5e-324"}, "No finite noise"),
        ({"excess": "1e-200"}, "at least 1e-100 times"),
        ({"excess": "1e999999999"}, "too large"),
        ({"mu": "1e-999999999"}, "too small"),
        ({"mu": "<b>nan"}, "must be a number"),
        ({"lipschitz": "1e200"}, "does not fit"),
    ],
)
def test_what_the_command_refuses_gets_a_message_and_no_numbers(page, changes, message):
    assert main(arguments(START | changes)) == 2
    enter(page, **changes)
    expect(page.locator("#explorer-tool [role=alert]:not(:empty)")).to_contain_text(message)
    expect(control(page, list(changes)[-1])).to_have_attribute("aria-invalid", "true")
    assert {shown(page, name) for name in ("regime", "retrain", "unlearn", "command")} == {""}
    expect(page.locator(".explorer-point").first).to_be_hidden()
    enter(page, **{name: START[name] for name in changes})
    assert page.locator("#explorer-tool [aria-invalid=true]").count() == 0
    assert shown(page, "regime") == calculator(arguments(START)).regime


@pytest.mark.parametrize(
    ("preset", "build"), [("Synthetic", synthetic_experiment), ("Digits", digits_experiment)]
)
def test_a_preset_has_the_constants_of_its_experiment(page, preset, build):
    experiment = build()
    choose(page, preset)
    settings = entered(page)
    constants = asdict(Setting.of(experiment.problem))
    assert settings == START | constants | {"excess": settings["excess"]}
    assert settings["regularised"] == experiment.problem.regularised
    assert experiment.targets.min() < settings["excess"] < experiment.targets.max()
    assert_shows(page, settings)


def test_the_resnet_preset_is_a_case_of_the_stored_record(page):
    record = read_record(book_folder() / "results" / "frozen_resnet")
    head = max(record.heads.to_dict("records"), key=lambda head: head["accuracy"])
    forgotten = int(re.search(r"forgets (\d+)\s+images", page.locator("article").inner_text())[1])
    choose(page, "Frozen ResNet")
    assert entered(page) == START | {
        "lipschitz": LIPSCHITZ,
        "forget_fraction": forgotten / head["images"],
        **{name: head[name] for name in ("mu", "dim", "excess")},
    }
    assert (record.plan.epsilon, record.plan.delta) == (START["epsilon"], START["delta"])
    expect(page.get_by_role("button", pressed=True)).to_have_text("Frozen ResNet")

    enter(page, regularised=False)
    steps = shown_numbers(page, "retrain") + shown_numbers(page, "unlearn")
    passes = proved(record).loc[head["mu"], forgotten][list(TIMES)]
    assert [count / (head["images"] - forgotten) for count in steps] == list(passes)
    enter(page, dim=3)
    assert page.get_by_role("button", pressed=True).count() == 0


def test_the_aid_sets_a_bound_on_the_gradients(page):
    unit_rows = Softmax(np.eye(2), [0, 1], forget=[0]).lipschitz
    page.locator("#explorer-tool details").evaluate("fold => fold.open = true")
    norm = page.get_by_label("Largest norm of a row")
    for model, typed, wanted in [
        ("softmax", "3", round_up(3 * unit_rows, 4)),
        ("binary", "0.35", 0.7),
        ("binary", "1e308", 0.7),
        ("binary", "-2", 0.7),
    ]:
        page.get_by_label("Model", exact=True).select_option(model)
        norm.fill(typed)
        page.get_by_role("button", name="Set L").click()
        assert_shows(page, START | {"lipschitz": wanted})
    expect(norm).to_have_accessible_description("The norm must be a positive number, not -2.")
    norm.fill("1")
    page.get_by_role("button", name="Set L").click()


@pytest.mark.parametrize(
    ("bad", "norm", "model"), [("-2", "2", "softmax"), ("7e307", "7e307", "binary")]
)
def test_the_aids_error_goes_as_soon_as_it_is_mended(page, bad, norm, model):
    page.locator("#explorer-tool details").evaluate("fold => fold.open = true")
    box, models = page.get_by_label("Largest norm of a row"), page.get_by_label("Model", exact=True)
    models.select_option("softmax")
    box.fill(bad)
    page.get_by_role("button", name="Set L").click()
    alerts = page.locator("#explorer-tool [role=alert]:not(:empty)")
    assert alerts.count() == 1
    box.fill(norm) if norm != bad else models.select_option(model)
    assert (alerts.count(), box.get_attribute("aria-invalid")) == (0, "false")


def test_it_starts_with_the_commands_defaults_and_only_a_tick_changes_the_class(page):
    options = COMMAND.commands["bounds"].params
    defaults = {o.name: o.default for o in options if not o.required and o.name != "as_json"}
    visit(page)
    assert entered(page) == START | defaults
    assert_shows(page, {name: START[name] for name in START.keys() - defaults.keys()})
    choose(page, "Digits")
    page.get_by_text("Work out L for a linear model").click()
    page.get_by_role("button", name="Set L").click()
    assert entered(page).items() >= defaults.items()


def test_a_link_a_reload_and_back_restore_the_whole_setting(page):
    values = (2 * math.sqrt(2), 0.3, 10**30 + 1, 1e-4, 1e21, 1e-9, 3e-6, False, True)
    settings = dict(zip(LABELS, values, strict=True))
    enter(page, **settings)
    page.get_by_role("slider", name="Privacy delta").press("End")
    settings["delta"] = 0.1
    link = page.url
    options = {f"--{name}" for name, _ in parse_qsl(urlsplit(link).query)} | {"--json"}
    assert options == {option.opts[0] for option in COMMAND.commands["bounds"].params}
    page.reload()
    assert entered(page) == settings
    visit(page)
    assert entered(page) != settings
    page.go_back()
    assert entered(page) == settings
    visit(page)
    page.goto(f"{link}#limits")
    assert entered(page) == settings
    assert_shows(page, settings)
    assert not page.locator("#explorer-garbled").is_visible()


def test_back_undoes_one_control_at_a_time(page):
    choose(page, "Digits")
    digits = entered(page)
    control(page, "dim").clear()
    control(page, "dim").press_sequentially("1234")
    enter(page, gaussian=True)
    for move, settings in [
        (page.go_back, digits | {"dim": 1234}),
        (page.go_back, digits),
        (page.go_forward, digits | {"dim": 1234}),
    ]:
        move()
        expect(control(page, "dim")).to_have_value(str(settings["dim"]))
        expect(control(page, "gaussian")).not_to_be_checked()
        assert_shows(page, settings)


@pytest.mark.parametrize("query", ["regularised=yes", "%E0%A4%A&__proto__=1", "dim=2&dim=3"])
def test_what_an_address_garbles_is_ignored_with_a_notice(page, query):
    visit(page, f"{query}&mu=0.5")
    notice = page.get_by_text("address was not understood")
    assert notice.is_visible()
    assert entered(page) == START | {"regularised": False, "mu": 0.5}
    enter(page, mu=2)
    assert not notice.is_visible()


def test_a_bad_number_in_the_address_is_refused_and_stays_text(page):
    markup = '"><b id="injected">'
    visit(page, urlencode({"mu": markup, markup: markup, "gaussian": markup}))
    assert control(page, "mu").input_value() == markup
    expect(control(page, "mu")).to_have_accessible_description(re.compile("μ must be a number"))
    assert (shown(page, "regime"), page.locator("#injected").count()) == ("", 0)


def test_the_prose_has_the_librarys_threshold(page):
    assert f"a factor of {LARGEST_INEFFICIENT_SAVING}." in page.locator("article").inner_text()


def test_long_values_fit_a_phone(page):
    enter(page, dim=10**200, lipschitz=2 * math.sqrt(2), excess=1e-90)
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]


def test_print_keeps_the_example_and_drops_the_controls(page):
    page.emulate_media(media="print")
    for kept in ("[data-axis=dim]", "[data-shows=unlearn]", "[data-shows=command]"):
        expect(page.locator(kept)).to_be_visible()
    expect(control(page, "dim")).to_be_visible()
    assert page.get_by_role("slider").count() == 0
    assert page.locator(".explorer-presets button:visible").all_inner_texts() == ["Synthetic"]


def test_other_pages_do_not_load_the_explorer(site):
    pages = {
        name: (site / "book" / f"{name}.html").read_text("utf-8") for name in ("intro", "explorer")
    }
    assert [name for name, html in pages.items() if "_static/explorer/" in html] == ["explorer"]
