"""The names of the rules about jobs, and when each is reported."""

JOB_RULES = {
    "job-hang": "A job's GPUs spin and do no work, or one of its ranks is stopped. Names the odd rank out.",
    "straggler": "A few GPUs of a job are slower than the rest, which wait for them. Names the cause.",
    "nccl-sockets": "A job's nodes exchange its data over TCP, while their RDMA ports carry nothing else.",
    "idle-allocation": "A job has long left its GPUs unused. Only `info` for a few, or for part of a job.",
    "near-oom": "A job's GPU memory is nearly full, and still grows.",
    "leaked-process": "A process is still on a GPU after its job has ended.",
}
