from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from danaa.attacks.registry import make_attack
from danaa.nets.architectures import ARCHITECTURES

from danaa import DanaaWarning, InputError
from danaa.evaluation.comparison import compare
from danaa.evaluation.image_sets import Stated, new_run
from danaa.evaluation.rates import share
from danaa.evaluation.references import shipped
from danaa.evaluation.typed_references import typed
from danaa.inputs.images import list_images
from danaa.records.manifest import Attack, Making, Source, Weights
from danaa.records.results import Score
from tests.conftest import ROOT, read_csv, shared
from tests.danaa.test_labels import SAVED_AS

WIDE = "Model,Attack,Inc-v3,IncRes-v2-adv-3\nInc-v3,NAA,11.5*,22\n,NAA-PD,33.5%,-\n"
LONG = (
    "source,attack,target,success_rate\n"
    "inception_v3,NAA,inception_v3,11.5\n"
    "inception_v3,NAA,ens_adv_inception_resnet_v2,22\n"
    "inception_v3,NAAPIDI,inception_v3,33.5\n"
)
FIGURES = [
    ("NAA", "inception_v3", 11.5),
    ("NAA", "ens_adv_inception_resnet_v2", 22),
    ("NAA-PD", "inception_v3", 33.5),
]


def read(content):
    Path("paper.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    found = typed(Path("paper.csv"))
    assert {(each.source, each.rate) for each in found} == {("inception_v3", "success_rate")}
    return [(each.attack, each.target, each.percent) for each in found]


@pytest.mark.parametrize("text", [WIDE, LONG])
@pytest.mark.parametrize("saving", SAVED_AS)
def test_a_typed_table_however_it_was_saved(text, saving):
    assert read(SAVED_AS[saving](text)) == FIGURES


def test_a_title_can_name_the_rate_and_a_target_can_be_timms():
    Path("paper.csv").write_text(
        "Table 2: flip rate (%)\nsource,attack,timm:resnet18\nInc-v3,NAA,50\n"
    )
    assert [(each.rate, each.target) for each in typed(Path("paper.csv"))] == [
        ("flip_rate", "timm:resnet18")
    ]


def test_decimal_commas_and_unknown_names():
    assert read(WIDE.replace(",", ";").replace(".5", ",5")) == FIGURES
    assert read(WIDE.replace("11.5", "1.15E+01")) == FIGURES
    with pytest.warns(DanaaWarning, match="left out.*ZOO"):
        assert read(WIDE + ",ZOO,1,2\n") == FIGURES


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (WIDE.replace("11.5", "11,5"), "line 2 has more cells"),
        (WIDE.replace("11.5*,", ""), "line 2 has fewer cells"),
        (WIDE.replace("22", "220"), "line 2: '220' is not a percentage"),
        (WIDE + ",NAA,12,22\n", "line 4 gives a second figure"),
        ("source,attack,Inc-v3\nInc-v3,NAA,0.8\n", "not fractions"),
        (LONG.replace("success_rate", "value"), "under success_rate or flip_rate"),
        (WIDE.replace("Inc-v3,NAA,", ",NAA,"), "line 2 has no source"),
        ("a,b\n", "needs the columns"),
    ],
)
def test_unclear_tables_are_refused(text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def compared(source, attack, files, **options):
    outcomes = np.arange(len(files))
    flips, success = share(outcomes % 2 > 0), share(outcomes % 6 > 0)
    score = Score("inception_resnet_v2", "", "", False, 1001, None, success, flips, None, [], [])
    layer = ARCHITECTURES[source].default_layer
    making = Making(
        Attack(attack, attack, make_attack(attack, options).options, make_attack(attack).options),
        "float32",
        299,
        [Source(source, layer, Weights("hub", "", ""), usual_layer=layer)],
    )
    run = new_run("run", list(files), Stated(), making)
    run.scores = [score]
    (found,) = compare([SimpleNamespace(run=run, original_files=files)], list(shipped()))
    return found


def test_the_rerun_is_compared_by_its_own_rate(dataset):
    found = compared(
        "inception_v3", "NAA", dict(list(list_images(dataset, "").items())[:4]), num_iter=15
    )
    assert (found.rate, found.reference) == ("flip_rate", 80.7)
    assert found.difference == pytest.approx(-30.7)
    assert found.caveats == ["other images", "other settings (num_iter 15, alpha 1.06667)"]


@pytest.mark.parametrize(("count", "caveats"), [(200, []), (20, ["fewer images (20, not 200)"])])
def test_our_own_rates_hold_for_the_first_200_images(count, caveats):
    files = dict(list(list_images(shared("nips2017/images"), "").items())[:count])
    found = compared("inception_v4", "DANAA", files, alpha=1.07, seed=3)
    (row,) = [
        row
        for row in read_csv(ROOT / "danaa/data/own_rates.csv")
        if (row["attack"], row["target"]) == ("DANAA", "inception_resnet_v2")
    ]
    assert found.reference == pytest.approx(np.mean([float(row[f"seed_{n}"]) for n in range(3)]))
    assert (found.rate, found.caveats, found.inside_interval) == ("success_rate", caveats, True)
    assert "danaa's own rates" in found.origin
