import pytest
from danaa.attacks.options import SettingError
from danaa.attacks.registry import make_attack


@pytest.mark.parametrize(
    ("spelling", "name"),
    [
        ("danaa", "DANAA"),
        ("NAA-PD", "NAA-PD"),
        ("NAAPIDI", "NAA-PD"),
        ("naa-di-pi", "NAA-PD"),
        ("DANAAPI", "DANAA-PI"),
        ("DIM", "MIM-DI"),
        ("PIM", "MIM-PI"),
        ("TIM", "MIM-TI"),
        ("PIDIM", "MIM-PD"),
        ("FIA-DI-TI", "FIA-DI-TI"),
        ("MIMDIM", "MIM-DI"),
        ("FDADI", "FDA-DI"),
        ("bfa-aw", "BFA-AW"),
        ("Strong", "strong"),
        ("mifgsm", "MI-FGSM"),
        ("I-FGSM", "I-FGSM"),
        ("DI-FGSM", "DI-FGSM"),
        ("MI-FGSM-DI", "DI-FGSM"),
        ("vmi", "VMI-FGSM"),
        ("SI-NI-FGSM", "MI-FGSM-NI-SIM"),
        ("SIAW", "MI-FGSM-AW-SIM"),
        ("DIMEF", "MI-FGSM-DI-MEF"),
        ("ADMIX", "Admix"),
        ("danaa-bsr", "DANAA-BSR"),
        ("logit_margin", "Logit-Margin"),
    ],
)
def test_spellings(spelling, name):
    assert make_attack(spelling).name == make_attack(name).name == name


@pytest.mark.parametrize("name", ["", "DANA", "NAA-XY", "ZOO"])
def test_unknown_attacks_get_the_nearest_names(name):
    with pytest.raises(SettingError, match=r"nearest: .*NAA"):
        make_attack(name)


def test_each_attack_has_its_authors_defaults():
    assert make_attack("DANAA").options == {
        "max_epsilon": 16,
        "num_iter": 15,
        "alpha": 16 / 15,
        "momentum": 1,
        "clip_steps": 0,
        "seed": 0,
        "ens": 30,
        "scale": 0.25,
        "lr": 0.0025,
    }
    assert make_attack("NAA-PD").options == {
        "max_epsilon": 16,
        "num_iter": 10,
        "alpha": 1.6,
        "momentum": 1,
        "clip_steps": 0,
        "seed": 0,
        "ens": 30,
        "scale": 0.2,
        "amplification_factor": 2.5,
        "gamma": 0.5,
        "Pkern_size": 3,
        "prob": 0.7,
        "image_resize": 331,
    }
    assert make_attack("FIA").options["probb"] == 0.9


@pytest.mark.parametrize(
    ("name", "options"),
    {
        "I-FGSM": {"num_iter": 10, "alpha": 1.6, "momentum": 0, "clip_steps": 1, "true_label": 1},
        "VMI-FGSM": {"samples": 20, "radius": 1.5, "true_label": 0, "momentum": 1},
        "PGN": {"samples": 20, "radius": 3},
        "MEF": {"samples": 20, "radius": 2, "num_iter": 20, "alpha": 1.6, "momentum": 0.5},
        "Admix": {"partners": 3, "scales": 5, "portion": 0.2, "zero": 0},
        "SIA": {"copies": 20, "operations": 10},
        "OPS": {"noises": 20, "chains": 20},
        "RPA": {"ens": 60, "probb": 0.7, "patch_sizes": 4},
        "Logit": {"num_iter": 300, "alpha": 2, "Tkern_size": 5, "prob": 0.7},
    }.items(),
)
def test_later_attacks_have_their_authors_defaults(name, options):
    assert options.items() <= make_attack(name).options.items()


def test_the_step_follows_the_budget_unless_given():
    assert make_attack("DANAA", {"max_epsilon": 8, "num_iter": 4}).budget.alpha == 2
    assert make_attack("DANAA", {"max_epsilon": 8, "alpha": 3}).budget.alpha == 3
    assert (
        make_attack("fast", {"max_epsilon": 8}).budget.alpha == make_attack("fast").budget.alpha / 2
    )


@pytest.mark.parametrize(
    "options",
    [
        {"max_epsilon": -1},
        {"scale": float("nan")},
        {"lr": float("inf")},
        {"num_iter": 0},
        {"ens": 2.5},
        {"Pkern_size": 4},
        {"prob": "1"},
    ],
)
def test_values_out_of_range_get_the_range(options):
    with pytest.raises(SettingError, match=rf"{next(iter(options))} must be .* from"):
        make_attack("DANAA", options)


def test_unknown_options_raise():
    with pytest.raises(SettingError, match="nearest: max_epsilon"):
        make_attack("DANAA", {"epsilon": 8})
