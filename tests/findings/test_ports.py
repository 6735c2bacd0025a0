from gpuctl.model.finding import PortRef
from tests import fleet
from tests.findings.scenes import busy, judge, only

DOWN = {"state": "down", "phys_state": "Polling", "rate_gbps": None}
FELL = {**DOWN, "counters": {"link_downed": 1}}


def cluster(*states, **report):
    """One node for each state of port mlx5_2."""
    return [
        busy(name=f"n{number}", ports=(fleet.port(0), fleet.port(2, **state)), **report)
        for number, state in enumerate(states)
    ]


def test_a_polling_port_that_is_up_on_its_peers_is_down():
    found = only(*cluster(DOWN, {}, {}))
    assert (found.rule, found.severity, found.title) == ("port-down", "critical", "port mlx5_2/1 is down")
    assert (found.ports, found.jobs) == ((PortRef("n0", "mlx5_2", 1),), ("1", "2"))
    assert found.evidence == ("mlx5_2/1 is down (Polling); it is up on 2 of 2 peers",)


def test_a_port_that_is_down_on_its_peers_too_is_no_fault():
    assert judge(*cluster(DOWN, DOWN, DOWN)) == []


def test_one_node_with_an_extra_cable_does_not_accuse_the_rest():
    assert judge(*cluster({}, DOWN, DOWN, DOWN, DOWN)) == []


def test_a_port_that_fell_on_most_nodes_is_one_finding():
    assert only(*cluster({}, FELL, FELL, FELL, FELL)).nodes == ("n1", "n2", "n3", "n4")


def test_a_virtual_function_is_no_fault():
    assert judge(*cluster({**FELL, "virtual": True}, {}, {})) == []


def test_nodes_of_another_model_are_no_peers():
    a100 = {"gpu": {gpu: {"name": "NVIDIA A100"} for gpu in range(8)}}
    assert judge(*cluster({}, {}, {}, {}, {}, {})[2:], *cluster(DOWN, DOWN, **a100)) == []


def test_with_no_peer_only_a_port_that_has_been_up_is_an_alarm():
    assert only(*cluster(FELL)).severity == "critical"
    assert (only(*cluster(DOWN)).severity, only(*cluster(DOWN)).jobs) == ("info", ())


def test_init_is_a_fault_even_on_every_node():
    found = only(*cluster(*[{"state": "init"}] * 4))
    assert (found.rule, found.title, len(found.ports)) == ("port-init", "port mlx5_2/1 is stuck in INIT", 4)


def test_a_nodes_bad_ports_are_one_finding():
    ports = (fleet.port(0, **DOWN), fleet.port(1, **DOWN), fleet.port(2, state="init"))
    found = only(busy(ports=ports), busy(name="gpu-a02"))
    assert (found.title, len(found.ports)) == ("2 ports are down", 3)


def test_a_down_port_on_a_silent_node_is_marked_old():
    silent = cluster(DOWN, node={"reach": "stale"})
    assert "port mlx5_2/1 is down (last seen)" in [found.title for found in judge(*silent, busy())]
