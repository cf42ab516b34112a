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
    python_requires=">=3.10,<3.15",
    packages=[*find_packages(include=["danaa", "danaa.*"]), *MOVED_INSIDE, *WITHIN_THOSE],
    package_dir={"danaa": "danaa", **MOVED_INSIDE},
    package_data={
        "danaa": ["py.typed", "data/*.csv", "data/photos/*"],
        "danaa.reports": ["*.html"],
    },
    install_requires=[
        "tensorflow>=2.22,<3",
        "tf-slim>=1.1",
        "charset-normalizer>=3",
        "filelock>=3.13",
        "huggingface_hub>=0.30",
        "imageio>=2.34",
        "jinja2>=3.1",
        "matplotlib>=3.8",
        "msgspec>=0.19",
        "numpy>=2",
        "pillow>=10.3",
        "platformdirs>=4",
        "pooch>=1.8",
        "psutil>=5.9",
        "rich>=13",
        "safetensors>=0.4",
        "scipy>=1.13",
        "tqdm>=4.66",
    ],
    extras_require={
        "gpu": ["tensorflow[and-cuda]>=2.22,<3; sys_platform == 'linux'"],
        "timm": ["timm>=1"],
        "examples": ["torch", "transformers"],
        "peer": ["timm>=1", "torchattack>=1.7.2,<1.8"],
        "test": ["hypothesis", "mypy", "pytest", "ruff"],
    },
    entry_points={"console_scripts": ["danaa = danaa.cli.main:main"]},
)
