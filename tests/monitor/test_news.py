from gpuctl.model.report import NodeReport
from gpuctl.monitor.news import News
from tests import fleet
from tests.findings.scenes import busy, cut_off, xid
from tests.monitor.watch import Watch, row

WELL, DEAD, LOST = busy(), cut_off(), busy(xid(79))


class Ear(Watch):
    def __init__(self, *at_start, delay_s=0):
        super().__init__()
        self.news = News(delay_s)
        assert self.hear(*at_start) == self.hear(*at_start, after=30) == []

    def hear(self, *nodes, after=2):
        return [one.rule for one in self.news.of(self.see(*nodes, after=after))]


def test_a_new_critical_finding_is_told_once_even_if_it_comes_and_goes():
    ear = Ear(WELL)
    assert [ear.hear(node) for node in (DEAD, DEAD, WELL, DEAD)] == [["node-unreachable"], [], [], []]
    assert (ear.hear(WELL), ear.hear(WELL, after=700), ear.hear(DEAD)) == ([], [], ["node-unreachable"])


def test_what_was_there_at_the_start_is_never_told():
    ear = Ear(LOST)
    assert [ear.hear(LOST, after=300) for _ in range(4)] == [[]] * 4


def test_nor_is_what_a_slow_node_shows_when_it_first_answers():
    slow = fleet.node(reach="unprobed", report=NodeReport("dialling"))
    ear = Ear(slow, busy(name="b"))
    assert ear.hear(LOST, busy(name="b")) == []
    assert ear.hear(LOST, busy(xid(79), name="b")) == ["gpu-lost"]


def test_a_warning_is_told_only_once_it_turns_critical():
    ear = Ear(WELL)
    assert (ear.hear(busy(xid(63))), ear.hear(busy(xid(63), xid(48)))) == ([], ["xid"])


def test_an_outage_that_unfolds_over_seconds_is_told_once():
    ear = Ear(*row(0), delay_s=5)
    heard = [ear.hear(*row(dead)) for dead in (1, 3, 5, 6, 6, 6, 7, 7, 7, 7, 4, 2, 2, 2, 2)]
    assert [rules for rules in heard if rules] == [["outage"]]


def test_one_more_dead_node_is_news_though_it_is_folded_with_old_ones():
    ear = Ear(*row(4, switch=None))
    assert (ear.hear(*row(5, switch=None)), ear.hear(*row(5, switch=None))) == (["node-unreachable"], [])


def test_a_silenced_finding_is_told_when_its_silence_ends():
    ear = Ear(WELL)
    ear.see(LOST)
    ear.mark(silence_s=100)
    assert (ear.hear(LOST), ear.hear(LOST, after=100)) == ([], ["gpu-lost"])
