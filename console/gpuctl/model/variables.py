"""The only environment variables that are ever read from a job on request. None can hold a secret."""

RANK_VARIABLES = (
    "RANK", "WORLD_SIZE", "TORCHELASTIC_RESTART_COUNT", "CROSS_RANK", "HOROVOD_RANK", "HOROVOD_SIZE",
    "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE", "PMI_RANK",
    "PMI_SIZE", "MPI_LOCALRANKID", "SLURM_PROCID", "SLURM_NTASKS", "SLURM_STEP_ID", "TF_CONFIG",
)  # fmt: skip
_NCCL = (
    "DEBUG", "NET", "NET_PLUGIN", "NET_GDR_LEVEL", "SOCKET_IFNAME", "IB_DISABLE", "IB_HCA", "IB_GID_INDEX",
    "IB_TC", "IB_SL", "IB_TIMEOUT", "IB_RETRY_CNT", "IB_QPS_PER_CONNECTION", "P2P_DISABLE", "P2P_LEVEL",
    "SHM_DISABLE", "NVLS_ENABLE", "CROSS_NIC", "ALGO", "PROTO", "BUFFSIZE", "TOPO_FILE",
)  # fmt: skip
_OTHERS = (
    "GLOO_SOCKET_IFNAME", "GLOO_DEVICE_TRANSPORT", "TORCH_NCCL_ASYNC_ERROR_HANDLING",
    "TORCH_NCCL_BLOCKING_WAIT", "CUDA_LAUNCH_BLOCKING", "FI_PROVIDER",
)  # fmt: skip
SETTINGS = (*(f"NCCL_{name}" for name in _NCCL), *_OTHERS)

ALLOWED_LINE = f"({'|'.join((*RANK_VARIABLES, *_OTHERS))}|NCCL_({'|'.join(_NCCL)}))=.*"
"""For `grep -xE`. A rule in sudoers holds it, and may be 1,024 characters long."""
