import re
from pathlib import Path

from setuptools import find_packages, setup

# Users' own folders nearly always hold a `nets` or an `attacks`, so ours install inside `danaa`.
MOVED_INSIDE = {f"danaa.{name}": name for name in ("nets", "checkpoints", "attacks")}
WITHIN_THOSE = [
    f"{package}.{name}"
    for package, folder in MOVED_INSIDE.items()
    for name in find_packages(folder)
]

setup(
    name="danaa",
    version=re.findall(r'__version__ = "(.+)"', Path("danaa/__init__.py").read_text())[0],
    description="Measure how well adversarial examples transfer between image classifiers",
    long_description=Path("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="Apache-2.0",
    python_requires=">=3.14,<3.15",  # TensorFlow has no wheel for 3.15.
    packages=[*find_packages(include=["danaa", "danaa.*"]), *MOVED_INSIDE, *WITHIN_THOSE],
    package_dir={"danaa": "danaa", **MOVED_INSIDE},
    package_data={
        "danaa": ["py.typed", "data/*.csv", "data/photos/*"],
        "danaa.reports": ["*.html"],
    },
    install_requires=[
        "tensorflow>=2.22,<3",
        "tf-slim>=1.1",
        "charset-normalizer>=3.5",
        "filelock>=4.7",
        "huggingface_hub>=2.10",
        "imageio>=2.39",
        "jinja2>=3.1",
        "matplotlib>=3.11",
        "msgspec>=0.23",
        "numpy>=2.5,<2.6",  # TensorFlow 2.22.1 cannot be imported beside NumPy 2.6.
        "pillow>=13.1",
        "platformdirs>=4.16",
        "pooch>=1.9",
        "psutil>=7.2",
        "rich>=15",
        "safetensors>=0.8",
        "scipy>=1.18",
        "tqdm>=4.70",
    ],
    extras_require={
        "gpu": ["tensorflow[and-cuda]>=2.22,<3; sys_platform == 'linux'"],
        "timm": ["timm>=1.1"],
        "examples": ["torch", "transformers"],
        "test": ["hypothesis", "mypy", "pytest", "ruff"],
    },
    entry_points={"console_scripts": ["danaa = danaa.cli.main:main"]},
)
