"""What the demo's teams run. Sizes and copies are for 128 nodes, and scale with the cluster."""

from typing import Literal, NamedTuple

from gpuctl.demo.state.machine import Load

MINUTE, HOUR, DAY = 60, 3600, 86400

TEAMS = {
    "foundation": ("ada", "kenji", "noor"),
    "vision": ("lucia", "tomas", "wei"),
    "speech": ("amara", "felix"),
    "alignment": ("ines", "ravi", "sam"),
    "bio": ("hana", "omar"),
    "students": ("bea", "carl", "dev", "eli", "yuki", "zoe"),
}
STAFF = "ops"
"""The engineer's own account."""
STAFF_ID = 1000
UIDS = {user: 2001 + place for place, user in enumerate(user for team in TEAMS.values() for user in team)}

PRETRAINING = Load(1.0, 0.94, 0.93, 0.22, 0.52, 0.03, step_s=6.7, pause_every_s=420, pause_s=14)
TRAINING = Load(0.98, 0.83, 0.81, 0.14, 0.3, 0.08, step_s=4.7, pause_every_s=190, pause_s=9)
FINE_TUNING = Load(0.95, 0.74, 0.68, 0.08, 0.16, 0.22, step_s=3.1, pause_every_s=130, pause_s=7)
STARVED = Load(0.72, 0.5, 0.44, 0.02, 0.04, 0.75, step_s=9.3)
SERVING = Load(0.78, 0.55, 0.9, 0.03, 0.02, 0.55, step_s=37)
SIMULATION = Load(0.92, 0.66, 0.12, unevenness=0.06, step_s=2.9)
INTERACTIVE = Load(0.7, 0.45, 0.5, unevenness=0.5, step_s=5.3, pause_every_s=53, pause_s=31)
FORGOTTEN = Load(memory=0.007)


class Work(NamedTuple):
    name: str
    team: str
    partition: str
    command: str
    load: Load
    runs_s: int
    """About how long it takes."""
    limit_s: int
    nodes: int = 1
    """Above two, this grows with the cluster. Otherwise the number of copies does."""
    gpus: int = 8
    """On each node."""
    gres: str | None = None
    """A MIG profile; by default, the partition's whole GPUs."""
    copies: int = 1
    array: tuple[int, int] | None = None
    """How many tasks, and how many of them may run at once."""
    partner: "Work | None" = None
    """The second component of a heterogeneous job."""
    waits_for: Literal["room", "owner", "evening", "its_first_leg"] | None = None
    """What keeps it in the queue when the demo begins."""


PRETRAIN = Work(
    "llm-70b-pretrain", "foundation", "train", "python -u pretrain_gpt.py --config configs/70b.yaml --bf16",
    PRETRAINING, 3 * DAY, 4 * DAY, nodes=32,
)  # fmt: skip
_NOTEBOOK = Work(
    "jupyter", "students", "mig", "python -m ipykernel_launcher -f kernel.json",
    INTERACTIVE, 100 * MINUTE, 8 * HOUR, gpus=1,
)  # fmt: skip
_REWARD_MODEL = Work(
    "rlhf-ppo", "alignment", "batch", "python -m reward.serve --model rm-8b",
    SERVING, 9 * HOUR, 12 * HOUR, gpus=4,
)  # fmt: skip

# In order of priority.
WORKLOADS = (
    PRETRAIN,
    Work("sft-13b", "alignment", "train", "python sft.py --base llm-13b --deepspeed zero3.json",
         FINE_TUNING, 5 * HOUR, 8 * HOUR, copies=5),
    Work("video-diffusion-xl", "vision", "train", "python train.py --model dit-xl --data /data/clips",
         TRAINING, 30 * HOUR, 2 * DAY, nodes=16),
    Work("moe-8x7b-ablation", "foundation", "train", "python -u pretrain_moe.py --experts 8 --top-k 2",
         PRETRAINING, 20 * HOUR, DAY, nodes=16),
    Work("asr-multilingual", "speech", "train", "python train_asr.py --config conformer-xl.yaml",
         TRAINING, 14 * HOUR, DAY, nodes=8),
    Work("rlhf-ppo", "alignment", "train", "python ppo.py --policy llm-13b-sft",
         FINE_TUNING, 9 * HOUR, 12 * HOUR, nodes=2, partner=_REWARD_MODEL),
    Work("interactive", "bio", "train", "python -i", FORGOTTEN, 20 * HOUR, DAY),
    Work("vit-distill", "vision", "train", "python distill.py --teacher vit-g --workers 2",
         STARVED, 3 * HOUR, 6 * HOUR, nodes=2),
    Work("eval-checkpoint", "foundation", "train", "python -m lm_eval --tasks mmlu,gsm8k",
         SERVING, 6 * MINUTE, HOUR, gpus=2, copies=14),
    Work("kernel-dev", "foundation", "batch", "python bench_attention.py --seq 8192",
         INTERACTIVE, 6 * HOUR, 8 * HOUR, gpus=1, copies=3),
    Work("protein-fold", "bio", "batch", "python train_fold.py --crop 384",
         TRAINING, 10 * HOUR, 12 * HOUR, nodes=8),
    Work("serve-13b", "alignment", "batch", "python -m vllm.entrypoints.openai.api_server --model llm-13b",
         SERVING, 11 * HOUR, 12 * HOUR, gpus=4, copies=5),
    Work("tts-finetune", "speech", "batch", "python finetune_tts.py --voices 40",
         FINE_TUNING, 50 * MINUTE, 4 * HOUR, gpus=4, copies=10),
    Work("lora-sweep", "vision", "batch", "python lora.py --sweep sweeps/rank-lr.yaml",
         FINE_TUNING, 5 * MINUTE, 30 * MINUTE, gpus=1, array=(400, 32)),
    Work("md-replicas", "bio", "batch", "gmx mdrun -deffnm replica -nb gpu",
         SIMULATION, 25 * MINUTE, 2 * HOUR, gpus=1, array=(200, 24)),
    Work("segment-scans", "students", "batch", "python train_unet.py --epochs 90",
         STARVED, 20 * MINUTE, 2 * HOUR, gpus=2, copies=9),
    _NOTEBOOK._replace(gres="1g.10gb", copies=44),
    _NOTEBOOK._replace(gres="2g.20gb", copies=26),
    Work("embed-corpus", "speech", "mig", "python embed.py --batch 256",
         SIMULATION, 4 * MINUTE, 30 * MINUTE, gpus=1, gres="1g.10gb", array=(900, 36)),
    Work("course-project", "students", "mig", "python train_resnet.py",
         FINE_TUNING, 35 * MINUTE, 4 * HOUR, gpus=1, gres="3g.40gb", copies=32),
    Work("serve-7b", "alignment", "mig", "python -m vllm.entrypoints.openai.api_server --model llm-7b",
         SERVING, 7 * HOUR, 8 * HOUR, gpus=1, gres="4g.40gb", copies=7),
    PRETRAIN._replace(waits_for="its_first_leg"),
    Work("llm-8b-long-context", "foundation", "train", "python -u pretrain_gpt.py --config configs/8b.yaml",
         PRETRAINING, 10 * HOUR, DAY, nodes=16, waits_for="room"),
    Work("dpo-13b", "alignment", "train", "python dpo.py --beta 0.1",
         FINE_TUNING, 2 * HOUR, 4 * HOUR, nodes=2, copies=3, waits_for="room"),
    Work("clip-retrain", "vision", "train", "python train_clip.py --data /data/pairs",
         TRAINING, 8 * HOUR, DAY, nodes=4, waits_for="owner"),
    Work("nightly-regression", "speech", "batch", "python -m pytest tests/gpu",
         STARVED, 20 * MINUTE, HOUR, gpus=2, waits_for="evening"),
    Work("md-long-run", "bio", "batch", "gmx mdrun -deffnm production -nb gpu",
         SIMULATION, 2 * DAY, 3 * DAY, gpus=4, waits_for="room"),
    Work("thesis-finetune", "students", "mig", "python finetune.py --base llm-7b --lora",
         FINE_TUNING, 3 * HOUR, 4 * HOUR, gpus=1, gres="4g.40gb", copies=9, waits_for="room"),
)  # fmt: skip
