import pytest

from . import own


@pytest.fixture
def weights():
    """Saves val/ and own.keras."""
    pixels, labels, weights = own.problem()
    own.save_folders(pixels, labels)
    own.keras_model(weights).save("own.keras")
    return weights


@pytest.fixture
def audit(danaa, weights):
    def run(*flags, model="own.keras@0:1", sources="none"):
        usual = "--input_dir", "val", "--output_dir", "out", "--sources", sources
        return danaa("audit", model, *usual, *flags)

    return run
