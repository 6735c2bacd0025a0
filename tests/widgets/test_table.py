from rich.text import Text
from textual.events import MouseScrollDown

from gpuctl_widgets.columns import Heading
from gpuctl_widgets.table import Table
from tests.widgets.stage import Stage, lines, lit

EMPTY = Text("Nothing has answered yet.")


class Names:
    headings = (Heading("NAME"), Heading("LENGTH", right=True))

    def __init__(self, names):
        self.names = list(names)
        self.asked = set()

    def __len__(self):
        return len(self.names)

    def key(self, index):
        return self.names[index]

    def index(self, key):
        return self.names.index(key) if key in self.names else None

    def cells(self, index):
        self.asked.add(index)
        return Text(self.names[index]), Text(str(len(self.names[index])))


def numbered(count):
    return Names(f"n{number}" for number in range(count))


def selected(app):
    return [line.split()[0] for line in lit(app)]


async def test_only_rows_in_view_are_asked_for():
    app = Stage(table := Table())
    async with app.run_test(size=(30, 6)) as pilot:
        table.show(rows := numbered(100_000), EMPTY)
        await pilot.press("G")
        assert selected(app) == ["n99999"]
        assert rows.asked == {*range(5), *range(99_995, 100_000)}


async def test_cursor_follows_its_object_through_a_new_order():
    app = Stage(table := Table())
    async with app.run_test(size=(30, 6)) as pilot:
        table.show(numbered(50), EMPTY)
        await pilot.press("j", "j")
        table.show(Names(reversed(numbered(50).names)), EMPTY)
        await pilot.press("enter")
        assert selected(app) == ["n2"]
        assert app.heard == [("opened", "n2")]


async def test_vanished_object_hands_the_cursor_to_nobody():
    app = Stage(table := Table())
    async with app.run_test(size=(30, 6)) as pilot:
        table.show(Names("abc"), EMPTY)
        await pilot.press("j")
        table.show(Names("ac"), EMPTY)
        await pilot.pause()
        assert (table.cursor, selected(app)) == (None, [])
        await pilot.press("enter")
        assert (app.heard, selected(app)) == ([], ["c"])


async def test_untouched_cursor_does_not_drag_the_view_down_a_live_sort():
    app = Stage(table := Table())
    async with app.run_test(size=(30, 6)) as pilot:
        table.show(numbered(50), EMPTY)
        table.show(Names(reversed(numbered(50).names)), EMPTY)
        await pilot.pause()
        assert lines(app)[1].split()[0] == "n49"
        assert table.cursor is None


async def test_mark_stays_on_its_object():
    app = Stage(table := Table())
    async with app.run_test(size=(30, 6)) as pilot:
        table.show(Names("abc"), EMPTY)
        table.toggle_mark()
        table.show(Names("cba"), EMPTY)
        await pilot.pause()
        assert [line[:2] for line in lines(app)[1:4]] == [" c", " b", "●a"]


async def test_mouse_selects_opens_and_names_a_heading():
    app = Stage(table := Table())
    async with app.run_test(size=(30, 6)) as pilot:
        table.sorted_by = (1, True)
        table.show(Names("abc"), EMPTY)
        await pilot.click(table, (2, 2))
        assert selected(app) == ["b"]
        await pilot.double_click(table, (2, 3))
        await pilot.click(table, (lines(app)[0].index("LENGTH↓"), 0))
        assert app.heard == [("opened", "c"), ("heading", 1)]


async def test_wheel_scrolls_and_takes_the_cursor_along():
    app = Stage(table := Table())
    async with app.run_test(size=(30, 6)) as pilot:
        table.show(numbered(50), EMPTY)
        table.post_message(MouseScrollDown(table, 2, 2, 0, 0, 0, False, False, False))
        await pilot.pause()
        assert lines(app)[1].split()[0] == "n3"
        assert selected(app) == ["n3"]


async def test_moving_past_an_end_is_announced():
    app = Stage(table := Table())
    async with app.run_test(size=(30, 6)) as pilot:
        table.show(Names("ab"), EMPTY)
        await pilot.press("k", "j", "j")
        assert app.heard == [("overran", -1), ("overran", 1)]


async def test_empty_table_says_why():
    app = Stage(table := Table())
    async with app.run_test(size=(30, 6)) as pilot:
        table.show(Names(""), EMPTY)
        await pilot.pause()
        assert lines(app)[0].strip() == EMPTY.plain


async def test_only_changed_lines_are_repainted(monkeypatch):
    app = Stage(table := Table())
    async with app.run_test(size=(30, 6)):
        table.show(Names("abc"), EMPTY)
        repainted = []
        monkeypatch.setattr(table, "refresh", lambda *regions, **_: repainted.extend(r.y for r in regions))
        table.show(Names("abc"), EMPTY)
        table.show(Names("abd"), EMPTY)
        assert repainted == [3]
