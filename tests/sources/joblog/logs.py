"""Lines in the forms that PyTorch, torchrun and NCCL write."""

ECC = "RuntimeError: CUDA error: uncorrectable ECC error encountered"


def timeout(rank, group_rank=None):
    return (
        f"[rank{rank}]:[E626 06:24:44.903881913 ProcessGroupNCCL.cpp:616] "
        f"[Rank {rank if group_rank is None else group_rank}] Watchdog caught collective operation timeout: "
        "WorkNCCL(SeqNum=808, OpType=ALLREDUCE, Timeout(ms)=600000) ran for 600020 milliseconds"
    )


def lost_peer(host, peer):
    said = f"socketProgress: Connection closed by remote peer {peer}<556>"
    return f"{host}:71:90 [3] misc/socket.cc:49 NCCL WARN {said}"


def torchrun(root, *others):
    """Each failure is a rank, a host and an exit code."""

    def block(rank, host, code):
        return [
            "[0]:",
            "  time      : 2025-06-26_06:24:50",
            f"  host      : {host}",
            f"  rank      : {rank} (local_rank: {rank % 8})",
            f"  exitcode  : {code} (pid: 4242)",
        ]

    head = [
        "torch.distributed.elastic.multiprocessing.errors.ChildFailedError: ",
        "train.py FAILED",
        "Failures:",
    ]
    rest = [line for other in others for line in block(*other)]
    return [*head, *rest, "Root Cause (first observed failure):", *block(*root)]


def task(number, lines):
    return [f"{number:2}: {line}" for line in lines]
