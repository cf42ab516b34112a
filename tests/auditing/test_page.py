"""The page, as someone reads it who did not run the command."""

import re
from pathlib import Path

import numpy as np
import pytest

import danaa as api
from tests.browser import in_browser
from tests.conftest import read_csv

pytestmark = pytest.mark.filterwarnings("ignore::danaa.DanaaWarning")


def scored(weights, targets, **flags):
    def target(number):
        def scores(images):
            logits = images.reshape(len(images), -1) / 255 @ weights[0] + weights[1]
            return logits + 2 * np.sin(images[:, 0, :4, 0] * number)

        scores.__name__ = f"models/2027/a_rather_long_name_{number}.keras@0:1"
        return scores

    for epsilon in 8, 16:
        settings = {"model_name": "own.keras@0:1", "attack_method": "PGD", "max_epsilon": epsilon}
        api.attack_folder("val", f"runs/pgd{epsilon}", **settings)
    models = [*map(target, range(100, 100 + targets))]
    return api.verify_folder(
        ["runs/pgd8", "runs/pgd16"], models=models, report="page.html", **flags
    )


def test_it_opens_with_the_conclusion_and_then_the_worst_case(weights, danaa):
    long = "models/2027/a_rather_long_name_100.keras@0:1"
    results = scored(weights, 2, short_names={long: "<Ours>"})
    page = Path("page.html").read_text()
    least = min(each["curve"][-1]["accuracy"]["percent"] for each in results["verdicts"])
    assert f"at most {least:.1f}% when each pixel may change by 16" in re.search("<p>.*", page)[0]
    assert re.search("<h2>(.*)", page)[1].startswith("Accuracy (%) under the worst of 2 attacks")
    headers = re.findall(r"<span>(.*?)</span></th>", page)
    assert {"&lt;Ours&gt;", "a_rather_long_name_101", "Mean", "pgd8"} <= set(headers)
    assert not any("/" in header for header in headers) and page.count("<svg") == 2
    assert read_csv("runs/pgd8/results.csv")[0]["model"] == long
    assert "Renamed" in danaa("report", "runs/pgd8", "--short_names", f"{long}=Renamed").ok().out


def test_colour_follows_the_reader():
    from danaa.reports.layout import Cell
    from danaa.reports.page import _shade

    holds, fooled = Cell("", 95, is_accuracy=True), Cell("", 95)
    assert _shade(holds, False) == _shade(Cell("", 5), False) == _shade(fooled, True)
    assert _shade(fooled, False) == _shade(holds, True) != _shade(holds, False)


@pytest.mark.slow
@pytest.mark.parametrize("targets", [2, 8, 16])
def test_nothing_is_out_of_view(weights, targets):
    scored(weights, targets)
    overhang = (
        "Math.max(...[...document.querySelectorAll('td, svg, img')]"
        ".map(each => each.getBoundingClientRect().right)) - innerWidth"
    )
    for width in 1280, 900, 700, 500:
        assert in_browser("page.html", overhang, width) <= 0, width
