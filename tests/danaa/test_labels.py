from pathlib import Path

import pytest

from danaa import DanaaWarning, InputError
from danaa.inputs.label_search import find_labels
from danaa.inputs.labels import Labels, settle

EXPECTED = {"1": 389, "2": 1000, "3": 7}
LAYOUTS = {
    "labels.txt": "389\n1000\n7\n",
    "dev_dataset.csv": "ImageId,URL,x1,TrueLabel,TargetClass,,\n1,http://a/b,0.5,389,4,,\n2,u,0.5,1000,5,,\n3,u,0.5,7,6,,\n",
    "val_rs.csv": "filename,label\n3.png,7\n1.png,389\n2.png,1000\n",
    "labels.csv": "filename,label,targeted_label\n1.png,389,4\n2.png,1000,5\n3.png,7,6\n",
    "bare.csv": "1.png,389\n2.png,1000\n3.png,7\n",
    "val.txt": "1.png 389\n2.png 1000\n3.png 7\n",
}
SAVED_AS = {
    "plain": lambda text: text.encode(),
    "bom and crlf": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "old mac": lambda text: text.replace("\n", "\r").encode(),
    "utf-16 and tabs": lambda text: text.replace(",", "\t").encode("utf-16"),
    "semicolons": lambda text: text.replace(",", ";").encode(),
    "sep line": lambda text: f"sep=;\n{text.replace(',', ';')}".encode(),
    "upper case": lambda text: text.upper().encode(),
    "blank rows": lambda text: ("\n" + text.replace("\n", "\n\n", 2) + "\n,,\n").encode(),
    "title row": lambda text: f"Étiquettes des images\n{text}".encode("cp1252"),
    "floats": lambda text: text.replace("389", "389.0").encode(),
    "decimal commas": lambda text: text.replace(",", ";").replace("389", "389,0").encode(),
    "spaces": lambda text: text.replace(",", " , ").replace("\n", " \n").encode(),
}


def labels_of(given, names=EXPECTED, folder="."):
    found = find_labels(given, Path(folder), {name: Path(folder, f"{name}.png") for name in names})
    return found and found.covering(names)


def written(text, name="file.csv"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)
    return name


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("saving", SAVED_AS)
def test_every_layout_however_it_was_saved(layout, saving):
    Path(layout).write_bytes(SAVED_AS[saving](LAYOUTS[layout]))
    assert labels_of(layout).values == EXPECTED
    assert labels_of(None).values == EXPECTED


def test_line_n_belongs_to_n_png_in_a_subset():
    assert labels_of(written("5\n6\n7\n8\n"), ["2", "4"]).values == {"2": 6, "4": 8}


def test_a_blank_line_is_passed_over_only_if_no_label_can_be_missing():
    assert labels_of(written("389\n\n1000\n7\n")).values == EXPECTED
    with pytest.raises(InputError, match="line 2 is blank"):
        labels_of(written("5\n\n6\n7\n8\n"), ["1", "2"])


def test_labels_of_known_base_are_still_checked():
    with pytest.warns(DanaaWarning, match="of 1 clean predictions, 0 agree"):
        settle(Labels({"1": 5}, "folders", 1, True), None, lambda _: {"1": 9}, 1001, ["1"])


def test_the_authors_layout_needs_no_flag():
    written("389\n1000\n7\n", "labels.txt")
    written("ImageId,TrueLabel\n0c7ac4a8c9dfa802,306\n", "dataset/dev_dataset.csv")
    written("filename,Author\n1.png,somebody\n", "dataset/credits.csv")
    written("numpy 2\n", "requirements.txt")
    assert labels_of(None, folder="dataset/images").values == EXPECTED
    assert labels_of(None, ["cat"], folder="dataset/images") is None
    assert labels_of("none", folder="dataset/images") is None


def test_ids_that_a_spreadsheet_turned_into_decimals():
    assert labels_of(written("id,label\n1.0,389.0\n2.0,1000.0\n3.0,7.0\n")).values == EXPECTED


def test_rows_may_carry_folders():
    file = written("path,label\nC:\\data\\dog\\a.JPEG,5\nC:\\data\\cat\\a.JPEG,6\n")
    assert labels_of(file, ["cat/a", "dog/a"]).values == {"cat/a": 6, "dog/a": 5}


def test_wordnet_folders():
    assert labels_of(None, ["n01443537/a", "n15075141/a"]).values == {
        "n01443537/a": 2,
        "n15075141/a": 1000,
    }
    with pytest.raises(InputError, match="no label for misc/b"):
        labels_of(None, ["n01443537/a", "misc/b"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("filename,label\n1.png,5\n2.png,6\n", "no label for 3"),
        ("filename,label\n1.png,5\n2.png,6\n3.png,7\n1.jpg,8\n", "gives 1 different labels"),
        ("filename,label\n1.png,5\n2.png,\n3.png,7\n", "line 3: the label of 2"),
        ("filename,label\n1.png,5.5\n2.png,6\n3.png,7\n", "line 2: the label of 1 is '5.5'"),
        ("filename;label\n1.png;1,000\n2.png;6\n3.png;7\n", "line 2: the label of 1 is '1,000'"),
        ("filename,label\n1.png,1,000\n2.png,6\n3.png,7\n", "line 2 has more cells"),
        ("filename,label\n1.png,-1\n2.png,6\n3.png,7\n", "1 is negative"),
        ("filename,label,label\n1.png,5,6\n", "two columns"),
        ("filename,targeted_label\n1.png,5\n2.png,6\n3.png,7\n", "holds no labels"),
        ("5\n\n6\n7\n8\n", "line 2 is blank"),
        ("5\nseven\n6\n", "line 2: the label of 2"),
        ("n01440764\n5\nn01484850\n", "mixes WordNet ids and numbers"),
        ("", "holds no labels"),
        ("PK\3\4\0\0", "not text"),
    ],
)
def test_faults_are_named(text, message):
    with pytest.raises(InputError, match=message):
        labels_of(written(text))


def test_two_nearby_files_that_disagree():
    written("389\n1000\n7\n", "labels.txt")
    written("filename,label\n1,388\n2,999\n3,6\n")
    assert labels_of(None)  # These differ only in their base.
    written("filename,label\n1,389\n2,1000\n3,8\n")
    with pytest.raises(InputError, match="give different labels"):
        labels_of(None)


def settled(values, stated=None, predicted=EXPECTED):
    return settle(
        Labels(values, "file"),
        stated,
        lambda names: {name: predicted[name] for name in names},
        1001,
        list(values),
    )


@pytest.mark.parametrize("base", [0, 1])
def test_the_base_follows_the_predictions(base):
    values = {name: label - 1 + base for name, label in EXPECTED.items()}
    for stated in (None, base):
        assert (settled(values, stated).values, settled(values, stated).base) == (EXPECTED, base)
    with pytest.raises(InputError, match=f"--label_base {1 - base} does not fit"):
        settled(values, 1 - base)


@pytest.mark.parametrize("values", [{"1": 50, "2": 60, "3": 70}, {"1": 389, "2": 999, "3": 70}])
def test_an_unclear_base_stops_unless_stated(values):
    with pytest.raises(InputError, match="cannot tell"):
        settled(values)
    with pytest.warns(DanaaWarning, match="may not belong"):
        assert settled(values, 1).values == values


@pytest.mark.parametrize("label", [0, 1001])
def test_a_label_out_of_range_names_its_image(label):
    with pytest.raises(InputError, match=rf"1 to 1000 for 3 \({label}\)"):
        settled(EXPECTED | {"3": label})
