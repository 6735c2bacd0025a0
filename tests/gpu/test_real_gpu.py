import pytest

from tests.gpu.machine import compare_with_smi, has_gpu


@pytest.mark.gpu
@pytest.mark.timeout(300)
async def test_probe_agrees_with_nvidia_smi(capsys):
    if not has_gpu():
        pytest.skip("This machine has no NVIDIA GPU that nvidia-smi can list, so nothing was compared.")
    outcome = await compare_with_smi(interval=2, cost_seconds=20)
    with capsys.disabled():
        print(f"\nCompared {outcome.compared} values on {outcome.gpus} GPUs with nvidia-smi.")
        print(
            f"The probe took {outcome.cpu_ms_per_s:.1f} ms of CPU a second and {outcome.memory_mib:.0f} MiB."
        )
    assert not outcome.differences, "\n".join(outcome.differences)
