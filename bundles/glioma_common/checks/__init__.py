"""Doubts about a case that has been read. Each check takes an ``Exam`` and returns its findings."""

from glioma_common.checks.alignment import check_alignment
from glioma_common.checks.head import check_head
from glioma_common.checks.values import check_values

__all__ = ["check_alignment", "check_head", "check_values"]
