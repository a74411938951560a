"""Fonts for users' text, which may be in any script."""

from matplotlib import font_manager

from btpinball.core.errors import DataWarning, Message, issue_warning
from btpinball.reporting.model import Report, map_text

DEFAULT_FAMILY = "DejaVu Sans"
PLACEHOLDER_FAMILY = "Last Resort"  # It has a placeholder for every character.
REPLACEMENT_CHARACTER = "\N{WHITE SQUARE}"


def select_fonts(report: Report) -> tuple[Report, list[str]]:
    """Return `report` with only characters that can be drawn, and the font families to use."""
    characters: set[str] = set()

    def collect_characters(text: str | Message) -> str:
        characters.update(str(text))
        return str(text)

    map_text(report, collect_characters)
    families = [DEFAULT_FAMILY]
    missing = _find_missing_characters(characters, DEFAULT_FAMILY)
    for family in _list_regular_families() if missing else []:
        if (remaining := _find_missing_characters(missing, family)) != missing:
            families.append(family)
            if not (missing := remaining):
                break
    if missing:
        issue_warning(
            DataWarning(
                f"no installed font has the characters {''.join(sorted(missing)[:20])}, so the "
                "figure shows boxes for them: install a font that has them, or write an HTML page"
            )
        )
        table = dict.fromkeys(map(ord, missing), REPLACEMENT_CHARACTER)
        report = map_text(report, lambda text: str(text).translate(table))
    return report, families


def _list_regular_families() -> list[str]:
    fonts = font_manager.fontManager.ttflist
    names = {font.name for font in fonts if font.style == "normal" and font.weight == 400}
    return sorted(name for name in names if not name.startswith(PLACEHOLDER_FAMILY))


def _find_missing_characters(characters: set[str], family: str) -> set[str]:
    font = font_manager.get_font(
        font_manager.findfont(font_manager.FontProperties(family=[family]))
    )
    return {character for character in characters if not font.get_char_index(ord(character))}
