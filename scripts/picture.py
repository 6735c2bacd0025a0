"""Draws a terminal's cells to an image. Blocks and braille are drawn as shapes, as terminals do."""

from collections.abc import Iterable, Sequence
from functools import cache

from PIL import Image, ImageDraw, ImageFont
from rich.cells import cell_len
from rich.color import blend_rgb
from rich.color_triplet import ColorTriplet
from rich.segment import Segment
from rich.style import Style
from rich.terminal_theme import TerminalTheme

from gpuctl_widgets.plots import BRAILLE, DOTS

WIDTH, HEIGHT, MARGIN = 12, 24, 16
DARK = TerminalTheme(
    (22, 24, 30),
    (214, 218, 226),
    [(40, 44, 52), (240, 98, 104), (140, 196, 120), (232, 184, 92),
     (92, 140, 214), (190, 140, 226), (84, 178, 190), (200, 204, 212)],
    [(96, 102, 116), (255, 120, 124), (160, 216, 140), (248, 204, 116),
     (120, 168, 240), (210, 164, 244), (110, 204, 214), (250, 250, 250)],
)  # fmt: skip


@cache
def _font(bold: bool) -> ImageFont.FreeTypeFont:
    try:
        return ImageFont.truetype("DejaVuSansMono-Bold.ttf" if bold else "DejaVuSansMono.ttf", 20)
    except OSError:
        raise SystemExit("The font DejaVu Sans Mono is missing. Install fonts-dejavu-core.") from None


def picture(lines: Sequence[Iterable[Segment]], columns: int, theme: TerminalTheme = DARK) -> Image.Image:
    size = (columns * WIDTH + 2 * MARGIN, len(lines) * HEIGHT + 2 * MARGIN)
    image = Image.new("RGB", size, theme.background_color)
    draw = ImageDraw.Draw(image)
    for row, line in enumerate(lines):
        x, y = MARGIN, MARGIN + row * HEIGHT
        for text, given, _ in line:
            style = given or Style()
            ink, paper = _colours(style, theme)
            if text:
                draw.rectangle((x, y, x + cell_len(text) * WIDTH, y + HEIGHT - 1), paper)
            for character in text:
                _glyph(draw, character, x, y, ink, bool(style.bold))
                if style.underline:
                    draw.line((x, y + HEIGHT - 2, x + WIDTH, y + HEIGHT - 2), ink)
                x += cell_len(character) * WIDTH
    return image


def _colours(style: Style, theme: TerminalTheme) -> tuple[ColorTriplet, ColorTriplet]:
    ink = style.color.get_truecolor(theme) if style.color else theme.foreground_color
    paper = style.bgcolor.get_truecolor(theme, foreground=False) if style.bgcolor else theme.background_color
    if style.dim:
        ink = blend_rgb(ink, paper, 0.42)
    return (paper, ink) if style.reverse else (ink, paper)


def _glyph(draw: ImageDraw.ImageDraw, character: str, x: int, y: int, ink: ColorTriplet, bold: bool) -> None:
    if "▁" <= character <= "█":
        eighths = ord(character) - ord("▁") + 1
        draw.rectangle((x, y + HEIGHT - eighths * HEIGHT // 8, x + WIDTH - 1, y + HEIGHT - 1), ink)
    elif 0 <= (bits := ord(character) - BRAILLE) < 0x100:
        for row, column in zip(*(DOTS & bits).nonzero(), strict=True):
            left, top = x + 1 + column * WIDTH // 2, y + 1 + row * HEIGHT // 4
            draw.ellipse((left, top, left + 3, top + 3), ink)
    elif character != " ":
        # The bold face has no box-drawing characters.
        draw.text((x, y), character, ink, _font(bold and not "─" <= character <= "╿"))
