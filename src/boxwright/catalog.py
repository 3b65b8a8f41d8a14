"""Every detector that boxwright has. A row's code is imported only when it is used."""

from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

from boxwright.core.errors import require_choice, require_extra


@dataclass(frozen=True)
class Entry:
    name: str
    family: str
    year: int
    summary: str
    code: str  # 'module:Class' under boxwright
    settings: dict[str, Any] = field(default_factory=dict)  # passed to the class when training starts
    trainable: bool = True

    @property
    def is_network(self) -> bool:
        return self.code.startswith("networks.")

    def implementation(self, purpose: str) -> Any:
        """The row's class. `purpose` is for the message if an extra is missing."""
        if self.is_network:
            require_extra("train", purpose)
        module, _, name = self.code.partition(":")
        return getattr(import_module(f"boxwright.{module}"), name)


CATALOG = {
    entry.name: entry
    for entry in [
        Entry(
            "sprint", "anchor-free", 2027, "the default: trains in minutes on a CPU", "networks.sprint:Sprint"
        ),
        Entry("template", "classical", 1973, "matches example crops", "classical.template:TemplateDetector"),
        Entry("viola-jones", "classical", 2001, "a boosted cascade", "classical.viola_jones:ViolaJones"),
        Entry("hog", "classical", 2005, "gradient histograms and a linear SVM", "classical.hog:Hog"),
        Entry("dpm", "classical", 2008, "deformable parts", "classical.dpm:Dpm"),
    ]
}


def find_entry(name: str) -> Entry:
    require_choice("model", name, CATALOG)
    return CATALOG[name]


def models() -> list[dict[str, Any]]:
    """The catalog, as `boxwright models --json` prints it."""
    shown = ("name", "family", "year", "trainable", "summary")
    return [{key: getattr(entry, key) for key in shown} for entry in CATALOG.values()]
