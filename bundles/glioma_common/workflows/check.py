"""Reading every case without a network, to show what was found and what is wrong."""

from collections.abc import Callable, Sequence

from glioma_common.cases.patient_dates import add_patient_dates
from glioma_common.cases.schemes import settle_schemes
from glioma_common.core.case import LABEL, Case, role_of
from glioma_common.core.finding import status_of
from glioma_common.core.sequences import is_sequence
from glioma_common.errors import InputError
from glioma_common.prepare.dataset import CaseDataset, CaseLoader
from glioma_common.prepare.prepared import FailedCase
from glioma_common.progress import progress
from glioma_common.report.series import final_roles
from glioma_common.wording import counted
from tqdm import tqdm


def check_cases(cases: Sequence[Case], load: Callable, patient_dates: object = None) -> None:
    """Print each case's files, warnings and error. Raise if any case has an error."""
    if not cases:
        raise InputError("Give --dataset_dir.")
    add_patient_dates(cases, patient_dates)
    if getattr(load, "with_label", False):
        settle_schemes(cases)
    failed = 0
    for each in progress(CaseLoader(CaseDataset(cases, load)), "Checking"):
        case = each.case
        findings = [*case.findings, each.error] if isinstance(each, FailedCase) else each.scan.findings
        lines = [f"{case.name}: {status_of(findings)}"]
        used = {key: key for key in case.files if not is_sequence(role_of(key))}
        used |= {role: role for role in case.sequences} if isinstance(each, FailedCase) else each.scan.given_as
        for role, source in ((role, case.files[key]) for role, key in sorted(used.items())):
            channel = f", volume {source.channel}" if source.channels > 1 else ""
            scheme = f" ({case.scheme or 'scheme unknown'})" if role == LABEL else ""
            lines.append(f"  {role:<6} {source.path}{channel}{scheme}")
        uses = zip(case.series, final_roles(case, used, findings), strict=True)
        lines += [f"  unused {use.series.name}: {reason}" for use, (role, reason) in uses if not role]
        lines += [f"  {finding.severity}: {finding}" for finding in findings]
        failed += isinstance(each, FailedCase)
        tqdm.write("\n".join(lines))
    print(f"{len(cases) - failed} of {counted(len(cases), 'case')} can be used.")
    if failed:
        raise InputError(f"{failed} of {counted(len(cases), 'case')} failed the check.")
