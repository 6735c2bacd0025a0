import re
from pathlib import Path

import gpuctl.findings
from gpuctl.findings.catalogue import RULES
from gpuctl.findings.crowds import FOLDED_RULES


def test_the_catalogue_lists_no_rule_that_nothing_reports():
    files = Path(gpuctl.findings.__file__).parent.rglob("*.py")
    source = "".join(file.read_text() for file in files if file.stem not in ("catalogue", "crowds"))
    assert FOLDED_RULES <= set(RULES) <= set(re.findall(r'"([a-z-]+)"', source))
