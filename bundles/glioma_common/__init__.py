"""What both glioma bundles need, in the order of a case's journey: cases, images, training or prediction,
outputs, scoring, report."""

__version__ = "0.1.0"
