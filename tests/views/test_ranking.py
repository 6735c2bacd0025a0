from gpuctl.model.burnin.results import Score
from gpuctl.views.look import to_ascii
from gpuctl.views.ranking import WIDTH, ranking


def drawn(scores):
    return [line.plain for line in ranking(scores)]


def score(value, grade="pass", **more):
    return Score("nccl", grade, "why", value, "GB/s", 300, 400, **more)


def test_the_worst_come_last_with_bars_from_zero():
    heading, best, _, slow, missing, _ = drawn(
        {"a": score(None, "missing"), "b": score(200, "slow"), "c": score(399.9), "d": score(400)}
    )
    assert heading == "nccl  2 of 4 passed · GB/s · peers 400 · floor 300"
    assert [row.split()[1] for row in (best, slow, missing)] == ["d", "b", "a"]
    assert abs(best.count("━") - 2 * slow.count("━")) <= 1
    assert (slow.split()[-3:], missing.split()[-2:]) == (["200", "-50%", "slow"], ["–", "missing"])


def test_a_large_fleet_fits_a_screen_and_hides_no_failure():
    scores = {f"gpu-{at:03}": score(400 + at) for at in range(512)} | {"gpu-100": score(90, "slow")}
    lines = drawn(scores)
    assert (len(lines), lines[7], lines[-2].split()[1]) == (16, "  … 499 more nodes", "gpu-100")
    assert all(len(line) <= WIDTH and "?" not in to_ascii(line) for line in lines)


def test_what_a_program_printed_stays_text():
    assert "\x1b" not in "".join(drawn({"a": score(1, notes=("\x1b[2Jskipped",))}))
