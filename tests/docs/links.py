"""links.py: fails if a relative link or an anchor in README.md or docs/ leads nowhere."""

import re
import sys
from collections import Counter
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

ROOT = Path(__file__).resolve().parents[2]

# The target of an inline link or image, or of a link definition.
LINK = re.compile(r"\]\(\s*<?([^\s)>]+)|^ {0,3}\[[^]\n]+\]:\s*<?([^\s>]+)", re.M)


def blanked(pattern: str, text: str) -> str:
    """Removes what matches, but keeps the line numbers."""
    return re.sub(pattern, lambda found: "\n" * found[0].count("\n"), text, flags=re.M | re.S)


def prose(page: Path) -> str:
    return blanked(r"^ *```.*?^ *```", page.read_text())


@cache
def anchors(page: Path) -> set[str]:
    """The anchors that GitHub gives the headings. It numbers those that repeat."""
    headings = re.findall(r"^#+ +(.*?) *$", prose(page), re.M)
    slugs = Counter(re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings)
    return {f"{slug}-{i}" if i else slug for slug, count in slugs.items() for i in range(count)}


def broken_links(page: Path) -> Iterator[str]:
    text = blanked(r"`[^`]*`", prose(page))
    for found in LINK.finditer(text):
        link = urlsplit(found[1] or found[2])
        if link.scheme or link.netloc:
            continue
        target = page.parent / unquote(link.path) if link.path else page
        if not target.exists():
            fault = "no such file"
        elif link.fragment and target.suffix == ".md" and link.fragment not in anchors(target):
            fault = "no such heading"
        else:
            continue
        line = text.count("\n", 0, found.start()) + 1
        yield f"{page.relative_to(ROOT)}:{line}: {link.geturl()}: {fault}"


def main() -> int:
    pages = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
    faults = [fault for page in pages for fault in broken_links(page)]
    print("\n".join(faults) or f"all links of {len(pages)} pages lead somewhere")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
