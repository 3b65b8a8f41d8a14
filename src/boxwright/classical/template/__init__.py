"""Template matching."""

from boxwright.classical.template.detector import TemplateDetector, detector_from_templates
from boxwright.classical.template.matching import match_template

__all__ = ["TemplateDetector", "detector_from_templates", "match_template"]
