"""abi.py COMPILER DEFINER [THEIR_INCLUDE THEIR_LIBRARY CUDA_INCLUDE...]: checks our interface.

DEFINER is a library or a program that defines our functions. They must be those of exports.txt,
which names what NCCL 2.32.3 exports. With an installed NCCL of 2.27 to 2.32, our header must also
give a program's binary what that one's does.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

compiler, definer, *theirs = sys.argv[1:]
OURS = Path(__file__).resolve().parents[3] / "include/plenum/interop/nccl/include"
INITIALIZERS = {
    "ncclConfig_t": "NCCL_CONFIG_INITIALIZER",
    "ncclCollConfig_t": "NCCL_COLLCONFIG_INITIALIZER",
    "ncclEncryptionConfig_t": "NCCL_ENCRYPTION_CONFIG_INITIALIZER",
    "ncclSimInfo_t": "NCCL_SIM_INFO_INITIALIZER",
}
VALUES = "".join(
    f"#ifdef {macro}\n{name} {name}_value = {macro};\n#endif\n"
    for name, macro in INITIALIZERS.items()
)


def run(*command, text=None):
    return subprocess.run(command, input=text, check=True, text=True, stdout=subprocess.PIPE).stdout


def functions(*nm_arguments):
    return set(re.findall(r" [TW] (p?nccl\w+)$", run("nm", *nm_arguments), re.MULTILINE))


def facts_of(header, is_latest):
    """Expressions for all that a program's binary takes from the header."""
    text = re.sub(r"/\*.*?\*/|//.*?$", "", header.read_text(), flags=re.DOTALL | re.MULTILINE)
    facts = [f"typeid(&{name}).name()" for name in re.findall(r"\b(p?nccl\w+) *\(", text)]
    for body, name in re.findall(r"typedef enum *{(.*?)} *(\w+);", text, re.DOTALL):
        if "dummy" not in name:
            facts += [f"sizeof({name})", *re.findall(r"(\w+) *=", body)]
    for body, name in re.findall(r"typedef struct (?:\w+ *)?{([^{]*?)} *(\w+);", text, re.DOTALL):
        facts += [f"sizeof({name})", f"alignof({name})"]
        for field in re.findall(r"(\w+)(?:\[\w+\])?;", body):
            facts += [f"offsetof({name}, {field})", f"typeid({name}().{field}).name()"]
            if name in INITIALIZERS and field != "version":
                facts.append(f"(long){name}_value.{field}")
    constants = re.findall(r"#define (NCCL_\w+) +[^ {\n]", text)
    facts += [name for name in constants if not re.match("NCCL_(MINOR|PATCH|VERSION_CODE)$", name)]
    facts += ["NCCL_VERSION(2, 8, 3)", "NCCL_VERSION(2, 9, 1)"]
    growing = {"sizeof(ncclConfig_t)", "(long)ncclConfig_t_value.size", "ncclNumResults"}
    growing |= {"sizeof(ncclCollConfig_t)", "(long)ncclCollConfig_t_value.size"}
    return [fact for fact in facts if is_latest or fact not in growing]


def evaluate(facts, *includes):
    lines = "".join(f'std::cout << "{fact}: " << ({fact}) << "\\n";\n' for fact in facts)
    source = f"""#include <nccl.h>
        #include <cstddef>
        #include <iostream>
        #include <typeinfo>
        {VALUES}
        int main() {{ {lines} }}"""
    with tempfile.TemporaryDirectory() as folder:
        flags = [f"-I{each}" for each in includes]
        run(
            compiler,
            "-w",
            "-DNCCL_OS_LINUX",
            *flags,
            "-xc++",
            "-",
            "-o",
            f"{folder}/facts",
            text=source,
        )
        # A struct's tag has the version in which it last grew.
        return re.sub(r"_v\d{5}", "", run(f"{folder}/facts")).splitlines()


for language in (["-xc", "-std=c99"], ["-xc++", "-std=c++11"]):
    strict = ["-Wall", "-Wextra", "-Wpedantic", "-Werror", "-fsyntax-only"]
    program = "#include <nccl.h>\n" + VALUES
    run(compiler, *language, *strict, f"-I{OURS}", "-", text=program)

defined = functions("--defined-only", definer)
declared = set(re.findall(r"DECLARE\([\w *]+, (nccl\w+),", (OURS / "nccl.h").read_text()))
assert len(declared) > 30 and declared <= defined, declared - defined

listed = set(Path(__file__).with_name("exports.txt").read_text().split())
listed |= {f"p{name}" for name in listed - {"ncclResetDebugInitInternal"}}
assert defined == listed, defined ^ listed
print(len(defined), "functions are defined")

header = Path(theirs[0], "nccl.h") if theirs else None
minor = int(re.search(r"#define NCCL_MINOR (\d+)", header.read_text())[1]) if header else 0
if not 27 <= minor <= 32:
    print("skipped: there is no NCCL of 2.27 to 2.32 whose header to compare with")
    sys.exit(77)

their_include, their_library, *cuda = theirs
exported = functions("--defined-only", "--dynamic", their_library)
assert exported <= defined, exported - defined

facts = facts_of(header, minor == 32)
differences = set(evaluate(facts, OURS, *cuda)) ^ set(evaluate(facts, their_include, *cuda))
assert len(facts) > 150 and not differences, sorted(differences)
print(len(facts), f"facts agree with NCCL 2.{minor}")
