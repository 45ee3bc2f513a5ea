"""reference.py [--write]: checks docs/reference.md against the headers, or rewrites it.

Doxygen finds the public declarations and their doc comments. Each signature is then cut from the
header itself, because Doxygen drops attributes and its versions space types differently. The part
of the page above MARKER is written by hand.
"""

import difflib
import itertools
import re
import shutil
import subprocess
import sys
import tempfile
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from xml.etree.ElementTree import Element, parse

ROOT = Path(__file__).resolve().parents[2]
HEADERS = ROOT / "include/plenum"
PAGE = ROOT / "docs/reference.md"
MARKER = "<!-- The rest is generated from the headers: python3 tests/docs/reference.py --write -->"
WIDTH = 100

# The page's sections, in order, with the paths under HEADERS that each lists.
SECTIONS = {
    "Communicators": ("communicator/communicator", "communicator/", "core/options"),
    "Collectives": ("collective/all_reduce", "collective/"),
    "Call options and results": (
        "detail/",
        "op/hooks",
        "memory/offsets",
        "memory/resize",
        "core/peers",
        "core/alg",
        "core/stats",
    ),
    "Inference": ("op/rms_norm", "op/rows", "op/scaled", "experts/"),
    "Operations and elements": ("op/",),
    "Memory": ("memory/",),
    "Errors": ("core/",),
    "Transports": ("transport/", "core/encryption"),
    "Channels": ("channel/",),
    "Plans": ("plan/",),
    "MPI and run-time types": ("interop/",),
}

DOXYFILE = """
EXTENSION_MAPPING = cuh=C++
FILE_PATTERNS = *.hpp *.cuh
GENERATE_HTML = NO
GENERATE_LATEX = NO
GENERATE_XML = YES
XML_PROGRAMLISTING = NO
EXTRACT_ALL = YES
AUTOLINK_SUPPORT = NO
HAVE_DOT = NO
SEARCH_INCLUDES = NO
MACRO_EXPANSION = YES
EXPAND_ONLY_PREDEF = YES
PREDEFINED = PLENUM_CONSTANT=constexpr PLENUM_DECL= PLENUM_EITHER_SIDE= PLENUM_HOST_DEVICE= \\
             __device__=
"""

# Turns a declaration into what a user needs to see. The rules apply in order.
SIMPLIFY = [
    (r"\[\[gnu::[^]]*\]\] |\b(PLENUM_DECL|PLENUM_EITHER_SIDE|inline) ", ""),
    (r"PLENUM_CONSTANT", "constexpr"),
    (r"PLENUM_HOST_DEVICE", "__host__ __device__"),
    (r"template <bool PerThread = \w+> |, bool PerThread = \w+", ""),
    (r"PLENUM_OPTION_TYPES", "class... Arguments"),
    (r"PLENUM_OPTIONS", "const Arguments&... arguments"),
    (r"requires ?\(!detail::sized.*?\) (?=auto|stats|void)", ""),
    (r"requires on_device", "requires std::same_as<Space, device_space>"),
    (r"requires std::convertible_to<pointee_t.*?\[\]> ", ""),
    (r"detail::rank_number", "int"),
    (r"(detail::)?\bindex_list", "count_list"),
    (r"detail::stream_handle|\bany_stream", "cudaStream_t"),
    (r"detail::(sized|stream_like|on_device) ", "class "),
    (r"detail::buffer_element_t", "element_of"),
    (r"detail::mebibyte", "1024 * 1024"),
    (r"detail::(\w+)_op(?= /\*)", r"decltype(\1)"),
    (r"= detail::(\w+)_op\b", r"= decltype(\1)"),
    (r"/\*(\w+)\*/", r"\1"),
    (r"(concept \w+ =) .*detail::.*", r"\1 /* see below */"),
    (r"detail::\w+(<[^<>]*>)?(::\w+)?", "/* unspecified */"),
]


@dataclass
class Declaration:
    name: str
    header: Path
    line: int
    code: str
    doc: list[str]  # paragraphs of Markdown
    members: list["Declaration"] = field(default_factory=list)
    is_enumerator: bool = False

    def lacks_doc(self) -> bool:
        """An enumerator's name may say it all, and a deleted function cannot be called."""
        return not (self.doc or self.is_enumerator or self.code.endswith("= delete"))


@cache
def lines_of(header: Path) -> list[str]:
    return header.read_text().splitlines()


def source_at(header: Path, line: int, kind: str) -> str:
    """The declaration that includes `line`, on one line, without a body."""
    lines = lines_of(header)
    first = line - 1
    while not re.search(r"^\s*(//|#|$)|[;{}:]\s*(//.*)?$", lines[first - 1]):
        first -= 1
    text = " ".join(" ".join(row.split("//")[0] for row in lines[first : first + 40]).split())
    text = re.sub(r"([(<]) (?=\w)", r"\1", text)
    has_value = kind in ("variable", "typedef", "concept")
    depth = 0
    for at, letter in enumerate(text):
        starts_body = not has_value and (letter == "{" or text.startswith(" : ", at))
        if depth == 0 and (letter == ";" or starts_body):
            return text[:at].strip()
        depth += (letter in "({") - (letter in ")}")
    raise ValueError(f"{header}:{line}: the declaration has no end")


def simplified(code: str) -> str:
    for pattern, replacement in SIMPLIFY:
        code = re.sub(pattern, replacement, code)
    return code


def inline_text(node: Element) -> str:
    text = node.text or ""
    for child in node:
        if child.tag != "itemizedlist":
            mark = {"computeroutput": "`", "emphasis": "*"}.get(child.tag, "")
            text += mark + inline_text(child) + mark
        text += child.tail or ""
    return text


def doc_of(node: Element) -> list[str]:
    paragraphs = []
    for para in node.findall("briefdescription/para") + node.findall("detaileddescription/para"):
        paragraphs.append(inline_text(para))
        paragraphs += ["- " + inline_text(item) for item in para.iterfind(".//listitem/para")]
    # Markdown would take a bare <header> for HTML.
    quoted = (re.sub(r"(?<!`)<plenum/\S+>", r"`\g<0>`", text) for text in paragraphs)
    return [" ".join(text.split()) for text in quoted if text.strip()]


class Index:
    """Doxygen's XML for the headers that declare anything outside `plenum::detail`."""

    def __init__(self, folder: Path) -> None:
        headers = [
            f'"{path}"'
            for path in sorted(HEADERS.rglob("*"))
            if path.suffix in (".hpp", ".cuh")
            and re.search(r"^namespace plenum(::transport)? {", path.read_text(), re.M)
        ]
        config = f'{DOXYFILE}\nINPUT = {" ".join(headers)}\nSTRIP_FROM_PATH = "{HEADERS}"\n'
        subprocess.run(
            ["doxygen", "-"], input=config, cwd=folder, text=True, capture_output=True, check=True
        )
        self.compounds: dict[str, Element] = {}
        for entry in parse(folder / "xml/index.xml").iterfind("compound"):
            if entry.get("kind") in ("namespace", "class", "struct", "concept"):
                file = folder / f"xml/{entry.get('refid')}.xml"
                self.compounds[entry.findtext("name", "")] = parse(file).getroot()[0]

    def public(self) -> Iterator[Declaration]:
        for scope, prefix in (("plenum", ""), ("plenum::transport", "transport::")):
            for found in self.members(scope):
                yield replace(found, name=prefix + found.name)

    def members(self, scope: str) -> list[Declaration]:
        nodes = self.compounds[scope].findall("sectiondef/memberdef")
        nodes += [
            node
            for name, node in self.compounds.items()
            if name.rpartition("::")[0] == scope and node.get("kind") != "namespace"
        ]
        found = [self.read(node) for node in nodes if is_listed(node)]
        return sorted(found, key=lambda member: (member.header, member.line))

    def read(self, node: Element) -> Declaration:
        kind, full_name = node.get("kind", ""), node.findtext("compoundname", "")
        name = node.findtext("name") or full_name.rpartition("::")[2]
        [place] = node.findall("location")
        header, line = HEADERS / place.get("file", ""), int(place.get("line", ""))
        code = source_at(header, line, kind)
        found = Declaration(name, header, line, simplified(code), doc_of(node))
        if kind == "enum":
            for value in node.iterfind("enumvalue"):
                label = value.findtext("name", "")
                text = f"{label} {value.findtext('initializer', '')}".strip()
                found.members.append(
                    Declaration(label, header, line, text, doc_of(value), [], True)
                )
        elif kind in ("class", "struct"):
            found.members = self.members(full_name)
            for base in node.iterfind("basecompoundref"):
                if "detail::" in (base.text or ""):
                    found.members += self.borrowed(base.text or "", name)
                elif base.get("prot") == "public":
                    found.code += f" : public {base.text}"
        elif alias := re.fullmatch(r"using \w+ = (detail::with_any_calls<(\w+)>)", code):
            found.code = f"class {name} : public {alias[2]}"
            found.members = self.borrowed(alias[1], name)
        return found

    def borrowed(self, base: str, owner: str) -> list[Declaration]:
        """The members of the `detail` template `base`, as if `owner` declared them."""
        template, *arguments = re.findall(r"\w+", base.partition("detail::")[2])
        scope = f"plenum::detail::{template}"
        parameters = self.compounds[scope].iterfind("templateparamlist/param/type")
        names = [(parameter.text or "").split()[-1] for parameter in parameters]
        renames = {template: owner, **dict(zip(names, arguments, strict=True))}
        members = self.members(scope)
        for member in members:
            member.code = re.sub(r"\w+", lambda word: renames.get(word[0], word[0]), member.code)
        return members


def is_listed(node: Element) -> bool:
    """Leaves out what is private, and what is no declaration of its own to a user."""
    name, arguments = node.findtext("name", ""), node.findtext("argsstring", "")
    is_friend_class = node.get("kind") == "friend" and not arguments
    is_deduction_guide = not node.findtext("type") and "->" in arguments
    is_specialisation = "<" in name and not name.startswith("operator")
    hidden = is_friend_class or is_deduction_guide or is_specialisation
    return node.get("prot", "public") == "public" and not hidden


def wrapped(text: str, indent: str, later_indent: str) -> list[str]:
    return textwrap.wrap(
        text,
        WIDTH,
        initial_indent=indent,
        subsequent_indent=later_indent,
        break_long_words=False,
        break_on_hyphens=False,
    )


def code_lines(code: str, indent: str) -> list[str]:
    """Gives a template head and its constraint a line each, and wraps between parameters."""
    head = re.match(r"(template <(?:[^<>]|<[^<>]*>)*>) (requires \S+<[^<>]*> )?", code)
    parts = (
        [head[1], "  " + head[2].strip() if head[2] else "", code[head.end() :]] if head else [code]
    )
    lines = []
    for part in parts:
        glued = re.sub(r"(?<![,;]) (?!requires|/\* see)", "\0", part)
        lines += [row.replace("\0", " ") for row in wrapped(glued, indent, indent + "    ")]
    return lines


def synopsis(found: Declaration, indent: str = "") -> list[str]:
    if not found.members:
        return code_lines(found.code + ("," if found.is_enumerator else ";"), indent)
    lines = code_lines(found.code + " {", indent)
    if re.match(r"(template <.*> )?class ", found.code):
        lines.append(indent + " public:")
    inner = indent + "  "
    for index, member in enumerate(found.members):
        if index and member.doc and not member.is_enumerator:
            lines.append("")
        for paragraph in member.doc:
            lines += wrapped(paragraph, inner + "// ", inner + "// ")
        lines += synopsis(member, inner)
    return [*lines, indent + "};"]


def position(found: Declaration) -> tuple[int, int, Path, int]:
    """Sorts by section. The longest path in SECTIONS that matches the header decides."""
    path = found.header.relative_to(HEADERS).as_posix()
    matches = [
        (len(prefix), section, order)
        for section, prefixes in enumerate(SECTIONS.values())
        for order, prefix in enumerate(prefixes)
        if path.startswith(prefix)
    ]
    if not matches:
        sys.exit(f"{path} declares {found.name}, but belongs to none of SECTIONS")
    return *max(matches)[1:], found.header, found.line


def render(declarations: list[Declaration]) -> str:
    lines = []
    ordered = sorted(declarations, key=position)
    for section, within in itertools.groupby(ordered, lambda found: position(found)[0]):
        lines += [f"## {list(SECTIONS)[section]}", ""]
        overloads: dict[str, list[Declaration]] = {}
        for found in within:
            overloads.setdefault(found.name, []).append(found)
        for name, same_name in overloads.items():
            lines += [f"### `{name}`", ""]
            for found in same_name:
                code = ["```c++", *synopsis(found), "```", ""]
                prose = []
                for paragraph in found.doc:
                    prose += [*wrapped(paragraph, "", "  " if paragraph[:2] == "- " else ""), ""]
                lines += prose + code if found.members else code + prose
    return "\n".join(lines)


def undocumented(declarations: list[Declaration]) -> Iterator[str]:
    for found in declarations:
        if found.lacks_doc():
            yield f"{found.header.relative_to(ROOT)}:{found.line}: {found.name} has no doc comment"
        yield from undocumented(found.members)


def main() -> int:
    if sys.argv[1:] not in ([], ["--write"]):
        sys.exit(__doc__)
    if not shutil.which("doxygen"):
        print("skipped: doxygen is not installed")
        return 77
    with tempfile.TemporaryDirectory() as folder:
        declarations = list(Index(Path(folder)).public())
    faults = list(dict.fromkeys(undocumented(declarations)))
    old = PAGE.read_text()
    new = f"{old.partition(MARKER)[0]}{MARKER}\n\n{render(declarations)}"
    if sys.argv[1:]:
        PAGE.write_text(new)
    elif new != old:
        faults += difflib.unified_diff(
            old.splitlines(), new.splitlines(), "the page", "the headers", lineterm=""
        )
        faults.append("docs/reference.md is out of date; run tests/docs/reference.py --write")
    print("\n".join(faults) or f"{len(declarations)} declarations are documented")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
