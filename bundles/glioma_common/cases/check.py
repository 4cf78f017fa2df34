"""Reading every case without a network, to show what was found and what is wrong."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tqdm import tqdm

from glioma_common.cases.case import LABEL, Case
from glioma_common.errors import InputError
from glioma_common.prediction.evaluator import CaseDataset, CaseLoader


def read_all(loader: CaseLoader) -> Iterator[dict[str, Any]]:
    yield from tqdm(loader, desc="Checking cases", unit="case", disable=None, leave=False)


def check_cases(cases: Sequence[Case], load: Callable) -> None:
    """Print each case's files, warnings and fault. Raise if any case has a fault."""
    if not cases:
        raise InputError("Give --dataset_dir.")
    failed = 0
    for data in read_all(CaseLoader(CaseDataset(cases, load))):
        case = data["case"]
        warnings = data["scan"].warnings if "scan" in data else case.warnings
        lines = [f"{case.name}: {'failed' if 'error' in data else 'warning' if warnings else 'ok'}"]
        for role, source in sorted(case.files.items()):
            channel = f", volume {source.channel}" if source.channels > 1 else ""
            scheme = f" ({case.scheme or 'scheme unknown'})" if role == LABEL else ""
            lines.append(f"  {role:<6} {source.path}{channel}{scheme}")
        lines += [f"  warning: {warning}" for warning in warnings]
        if "error" in data:
            lines.append(f"  error: {data['error']}")
            failed += 1
        tqdm.write("\n".join(lines))
    print(f"{len(cases) - failed} of {len(cases)} cases can be used.")
    if failed:
        raise InputError(f"{failed} of {len(cases)} cases failed the check.")
