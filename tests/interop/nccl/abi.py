"""abi.py COMPILER DEFINER [THEIR_INCLUDE THEIR_LIBRARY]: compares our interface with NCCL 2.28's.

DEFINER is a library or a program that defines our functions.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

compiler, definer, *theirs = sys.argv[1:]
OURS = Path(__file__).resolve().parents[3] / "include/plenum/interop/nccl/include"


def run(*command, text=None):
    return subprocess.run(command, input=text, check=True, text=True, stdout=subprocess.PIPE).stdout


def functions(*nm_arguments):
    return set(re.findall(r" [TW] (p?nccl\w+)$", run("nm", *nm_arguments), re.MULTILINE))


def facts_of(header):
    """Expressions for all that a program's binary takes from the header."""
    text = re.sub(r"/\*.*?\*/", "", header.read_text(), flags=re.DOTALL)
    facts = [f"typeid(&{name}).name()" for name in re.findall(r"\b(p?nccl\w+) *\(", text)]
    for body, name in re.findall(r"typedef enum *{(.*?)} *(\w+);", text, re.DOTALL):
        if "dummy" not in name:
            facts += [f"sizeof({name})", *re.findall(r"(nccl\w+) *=", body)]
    for body, name in re.findall(r"typedef struct \w* *{(.*?)} *(\w+);", text, re.DOTALL):
        facts += [f"sizeof({name})", f"alignof({name})"]
        for field in re.findall(r"(\w+)(?:\[\w+\])?;", body):
            facts += [f"offsetof({name}, {field})", f"typeid({name}().{field}).name()"]
            if name != "ncclUniqueId" and field != "version":
                value = f"{name}_value.{field}"
                facts.append(f"!{value}" if field.endswith("Name") else value)
    constants = re.findall(r"#define (NCCL_\w+) +[^ {\n]", text)
    versions = re.compile("NCCL_(MINOR|PATCH|VERSION_CODE)$")
    return (
        facts
        + [name for name in constants if not versions.match(name)]
        + [
            "NCCL_VERSION(2, 8, 3)",
            "NCCL_VERSION(2, 9, 1)",
        ]
    )


def evaluate(facts, *includes):
    lines = "".join(f'std::cout << "{fact}: " << ({fact}) << "\\n";\n' for fact in facts)
    source = f"""#include <nccl.h>
        #include <cstddef>
        #include <iostream>
        #include <typeinfo>
        ncclConfig_t ncclConfig_t_value = NCCL_CONFIG_INITIALIZER;
        ncclSimInfo_t ncclSimInfo_t_value = NCCL_SIM_INFO_INITIALIZER;
        int main() {{ {lines} }}"""
    with tempfile.TemporaryDirectory() as folder:
        flags = [f"-I{each}" for each in includes]
        run(compiler, "-w", *flags, "-xc++", "-", "-o", f"{folder}/facts", text=source)
        return run(f"{folder}/facts").splitlines()


for language in (["-xc", "-std=c99"], ["-xc++", "-std=c++11"]):
    strict = ["-Wall", "-Wextra", "-Wpedantic", "-Werror", "-fsyntax-only"]
    program = "#include <nccl.h>\nncclConfig_t config = NCCL_CONFIG_INITIALIZER;\n"
    run(compiler, *language, *strict, f"-I{OURS}", "-", text=program)

defined = functions("--defined-only", definer)
declared = set(re.findall(r"DECLARE\([\w *]+, (nccl\w+),", (OURS / "nccl.h").read_text()))
assert len(declared) > 30 and declared <= defined, declared - defined

if not theirs or "#define NCCL_MINOR 28" not in Path(theirs[0], "nccl.h").read_text():
    print("skipped: there is no NCCL 2.28 to compare with")
    sys.exit(77)

their_include, their_library = theirs
exported = functions("--defined-only", "--dynamic", their_library)
assert exported == defined, exported ^ defined

facts = facts_of(Path(their_include, "nccl.h"))
differences = set(evaluate(facts, OURS, their_include)) ^ set(evaluate(facts, their_include))
assert len(facts) > 150 and not differences, sorted(differences)
print(len(exported), "functions and", len(facts), "facts agree")
