"""Small outputs in each program's layout, with made-up figures."""

import json


def nccl(busbw="431.20", wrong="0", bounds="0 OK"):
    return f"""\
#  Rank  0 Group  0 Pid  7 on gpu-a01 device  0 [0000:19:00] NVIDIA H100 80GB HBM3
#       size         count      type   redop    root     time   algbw   busbw #wrong     time   algbw   busbw #wrong
  8589934592    2147483648     float     sum      -1    34862  246.40  {busbw}      0    34870  246.34  431.10  {wrong}
# Out of bounds values : {bounds}
# Avg bus bandwidth    : 431.15
"""  # noqa: E501


def dcgm_4(**statuses):
    """By category, the status of its one test."""
    warnings = {"Fail": [{"warning": "GPU 3 has 2 uncorrectable errors", "error_id": 4}]}
    categories = [
        {
            "category": category,
            "tests": [
                {
                    "name": category.lower(),
                    "results": [
                        {"entity_group": "GPU", "entity_id": 3, "status": status}
                        | {"warnings": warnings.get(status, [])}
                    ],
                    "test_summary": {"status": status},
                }
            ],
        }
        for category, status in statuses.items()
    ]
    return json.dumps({"DCGM Diagnostic": {"test_categories": categories}}, indent=1)


def hpl_mxp(verdict="PASSED"):
    return f"""\
 ****** HPL MxP Result    ******
  ||Ax-b||_oo     . . . . . . . . . . . . . . . . .          =    7.100000E-14
  ||Ax-b||_oo / (EPS * (||A||_oo * ||x||_oo + ||b||_oo) * N) =    5.100000E-04 ...... {verdict}

    N = 190000, NB = 2048, NPROW = 4, NPCOL = 2, SLOPPY-TYPE = 2
       GFLOPS = 4.0000e+05, per GPU =   50000.00 ------ The HPL-MxP performance to report
    LU GFLOPS = 1.6000e+06, per GPU =  200000.00 ------ The performance excluding the iterative solver part
"""


def perftest(device, gigabits):
    return f"""\
 Dual-port       : OFF\t\tDevice         : {device}
---------------------------------------------------------------------------------------
 #bytes     #iterations    BW peak[Gb/sec]    BW average[Gb/sec]   MsgRate[Mpps]
 1048576    279000           0.00               {gigabits} \t\t   0.046500
---------------------------------------------------------------------------------------
"""
