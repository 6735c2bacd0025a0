"""An app that holds one widget, and the text of a screen."""

from textual.app import App


class Stage(App):
    def __init__(self, widget):
        super().__init__(ansi_color=True)
        self.widget = widget
        self.heard = []

    def compose(self):
        yield self.widget

    def on_table_opened(self, message):
        self.heard.append(("opened", message.key))

    on_heat_map_opened = on_table_opened

    def on_table_overran(self, message):
        self.heard.append(("overran", message.step))

    on_heat_map_overran = on_table_overran

    def on_table_heading_clicked(self, message):
        self.heard.append(("heading", message.column))


def strips(app):
    return app.screen._compositor.render_strips()


def lines(app):
    return [strip.text for strip in strips(app)]


def lit(app):
    """The text in reverse video, for each line that has some."""
    found = ("".join(s.text for s in strip if s.style and s.style.reverse).strip() for strip in strips(app))
    return [text for text in found if text]
