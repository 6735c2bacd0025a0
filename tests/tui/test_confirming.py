"""Nothing runs but on an answer to a question that was in sight."""

import pytest
from textual.events import Key, Paste

from tests.tui.driver import showing, tokyo


async def at_preview(console):
    await console.press("2", "a", "2")
    await console.until(" on tokyo?")


def asks(console):
    return " on tokyo?" in console.text and not console.app.runs.signs(80)


def on_tokyo(size=(80, 24)):
    return showing(tokyo(), size, cluster="tokyo")


async def test_destructive_plan_takes_only_the_nodes_name_and_enter(script):
    script.allow("first", "second")
    async with on_tokyo() as console:
        await at_preview(console)
        await console.press("enter", *"ynq", "enter")
        assert console.line("Type") == "Type gpu-a01 to go on: ynq_ ▲ that does not match"
        await console.press("ctrl+u", *"gpu-a02", "enter", "backspace", "1")
        assert asks(console)
        await console.press("enter")
        await console.until(": done.")
        assert script.ended == ["first", "second"]


async def test_several_nodes_want_their_count_and_name_those_that_are_hidden(script):
    script.allow("first", "second")
    async with on_tokyo() as console:
        await console.burst(*"2  /a01", "enter", "a", "2")
        await console.until("Type 2, the number of nodes, to go on")
        assert "Marked, and hidden by the filter: gpu-a02" in console.text
        await console.press(*"gpu-a01", "enter", "ctrl+u")
        assert asks(console)
        await console.press("2", "enter")
        await console.until("gpu-a[01-02]: second took")


@pytest.mark.parametrize(("destructive", "answer"), [(True, (*"gpu-a01", "enter")), (False, ("y",))])
async def test_answer_in_the_same_burst_as_the_request_confirms_nothing(script, destructive, answer):
    script.destructive = destructive
    async with on_tokyo() as console:
        late = [Key(key, key if len(key) == 1 else None) for key in answer]
        await console.burst("2", "a", "2", *answer)
        await console.until(" on tokyo?")
        for key in late:  # Pressed before, and delivered after.
            console.app.post_message(key)
        await console.settle()
        assert asks(console)


async def test_letters_typed_ahead_neither_force_a_check_nor_leak_to_the_screen_behind(script):
    script.healthy = False
    script.planned.clear()
    async with on_tokyo() as console:
        await console.press("2", "a", "2")
        early = Key("f", "f")
        await console.burst(*"nq3")
        script.planned.set()
        await console.until("Refused by the check health")
        console.app.post_message(early)
        await console.settle()
        assert "Refused by" in console.text
        await console.press("f")
        await console.until("health (forced)")


async def test_pasted_name_fills_the_answer_and_its_line_end_is_no_enter(script):
    async with on_tokyo() as console:
        await at_preview(console)
        console.app.post_message(Paste("gpu-a01\r\n"))
        await console.until("to go on: gpu-a01_")
        assert asks(console)


@pytest.mark.parametrize("size", [(80, 8), (16, 9)])
async def test_nothing_confirms_while_the_terminal_is_too_small_for_the_question(script, size):
    script.destructive = False
    async with on_tokyo() as console:
        await at_preview(console)
        await console.pilot.resize_terminal(*size)
        await console.until("small")
        await console.press("y")
        await console.pilot.resize_terminal(80, 24)
        await console.until(lambda: asks(console))
        await console.press("y")
        await console.until("step 1 of 2")
        script.allow("first", "second")


async def test_long_plan_scrolls_and_keeps_its_question_and_keys_in_sight(script):
    script.commands = 30
    async with on_tokyo((80, 16)) as console:
        await at_preview(console)
        await console.until("more lines")
        assert "second-tool --part 29" not in console.text
        await console.press("end")
        await console.until("second-tool --part 29")
        assert "Type gpu-a01" in console.text
        assert "esc no" in console.text


async def test_plan_that_changes_after_the_preview_is_refused_and_can_be_made_again(script):
    async with on_tokyo() as console:
        await at_preview(console)
        script.commands = 2
        await console.confirm("gpu-a01")
        await console.until("refused by the check changed")
        await console.press("r")
        await console.until("first-tool --part 1")
        assert script.begun == []


async def test_action_on_a_process_row_is_for_that_process(script):
    async with on_tokyo((200, 50)) as console:
        await console.press("2", "enter")
        while "9000" not in console.cursor:
            await console.press("tab")
        await console.press("j", "a")
        assert "gpu-a01:1, pid 9001" in console.text
        assert [(node, process.pid) for node, process in script.selection.processes] == [("gpu-a01", 9001)]
