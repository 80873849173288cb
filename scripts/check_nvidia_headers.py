"""Check Baton's declarations of NVIDIA's APIs against NVIDIA's own headers.

    python scripts/check_nvidia_headers.py INCLUDE_DIR

To be checked, a binding keeps its declarations in a file `internal/**/*_abi.h` that starts
with `// Checked against <header.h>`, and names the header's wheel in
requirements-nvidia.txt. The stand-ins define their functions against the same files, so
the compiler holds them to what is checked here.

Such a file uses NVIDIA's names, and holds only these, in plain C:

    typedef int T;    typedef struct Tag *T;    typedef struct { fields } T;  (or union)
    typedef enum { A = 1 } T;    enum { A = 1 };    result function(parameters);
    // Same as: an expression over NVIDIA's header
    static const type name = value;

Each becomes assertions for the C++ compiler. To show that they can fail, the script then
corrupts a declaration of each kind and expects an error about each.
"""

import os
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

# Our header goes in a namespace, and first, so that NVIDIA's macros cannot rename anything in
# it. For the same reason, what we declared is saved under other names before theirs is read.
PROGRAM = """
#include <cstddef>
#include <cstdint>
#include <type_traits>
namespace ours {{
{declarations}
}}
{saved}
#include <{real_header}>
#define SPELLING(name) #name
#define EXPANSION(name) SPELLING(name)
constexpr bool equal(const char* a, const char* b) {{
  return *a == *b && (!*a || equal(a + 1, b + 1));
}}
{assertions}
"""

# What is corrupted, the pattern whose first match is changed, and what it becomes.
MUTATIONS = [
    ("a constant", r"(\w+ = )(\d+),", r"\g<1>1\2,"),
    ("a parameter's type", r"\bint \*(\w+[,)])", r"long *\1"),
    ("a parameter list", r"(\w)\);", r"\1, int extra);"),
    ("a function's version", r"_v2\((?=[^;]*size_t)", "("),
    ("a function's name", r"(\w+)\((?=[^;]*\);)", r"\1Unknown("),
    ("an array's length", r"\[(\d+)\];", r"[1\1];"),
    ("the order of fields", r"(  int \w+;\n)(  int \w+;\n)", r"\2\1"),
    ("a scalar type", r"typedef int ", "typedef long "),
    ("a named value", r"(static const [^=]+= )", r"\g<1>1 + "),
]


class Assertions:
    """The C++ that compares one of our headers with NVIDIA's."""

    def __init__(self, header: str) -> None:
        first_line = re.match(r"// Checked against <(.+?)>", header)
        if not first_line:
            raise ValueError("it must start with `// Checked against <header.h>`")
        self.real_header = first_line[1]
        self.expressions = re.findall(r"Same as: (.+)", header)
        self.declarations = strip_comments(header)
        self.saved: list[str] = []
        self.assertions: list[str] = []
        self.count = 0
        for declaration in split_declarations(self.declarations):
            self.add(declaration)

    def add(self, declaration: str) -> None:
        if match := re.fullmatch(r"(?:typedef )?enum \{(.*)\} ?(\w*)", declaration):
            self.add_enum(match[2], re.findall(r"(\w+)[^,]*", match[1]))
        elif match := re.fullmatch(r"typedef (?:struct|union) \w* ?\{(.*)\} (\w+)", declaration):
            self.add_struct(match[2], match[1])
        elif match := re.fullmatch(r"typedef struct \w+ ?\* ?(\w+)", declaration):
            # A handle's tag is no part of the ABI, and some of NVIDIA's have none.
            self.require(f"std::is_pointer_v<::{match[1]}>", match[1])
        elif match := re.fullmatch(r"typedef [\w *]+\b(\w+)", declaration):
            # Naming it proves that it exists, and repeating it that it is the same type.
            self.assertions += [f"using exists_{match[1]} = ::{match[1]};", f"{declaration};"]
        elif match := re.fullmatch(r"static const [\w ]+ (\w+) = .+", declaration):
            if not self.expressions:
                raise ValueError(f"{match[1]} has no `Same as:` comment")
            self.require(f"{self.save(match[1])} == ({self.expressions.pop(0)})", match[1])
        elif match := re.fullmatch(r"([\w *]+?)\b(\w+)\((.*)\)", declaration):
            self.add_function(*match.groups())
        else:
            raise ValueError(f"cannot check `{declaration}`")
        self.count += 1

    def add_enum(self, name: str, constants: list[str]) -> None:
        for constant in constants:
            self.require(f"{self.save(constant)} == (long long)({constant})", constant)
        if name:
            self.require(f"sizeof(ours::{name}) == sizeof(::{name})", name)

    def add_struct(self, name: str, body: str) -> None:
        # The same fields, of NVIDIA's types rather than ours of the same names.
        self.assertions.append(f"struct mirror_{name} {{ {body} }};")
        for measure in ("sizeof", "alignof"):
            self.require(f"{measure}(ours::{name}) == {measure}(::{name})", name)
        for field in re.findall(r"(\w+)(?:\[\w+\])? ?[;,]", body):
            ours, theirs = f"ours::{name}", f"::{name}"
            self.require(
                f"offsetof({ours}, {field}) == offsetof({theirs}, {field}) && "
                f"std::is_same_v<decltype(mirror_{name}::{field}), decltype({theirs}::{field})>",
                f"{name}.{field}",
            )

    def add_function(self, result: str, name: str, parameters: str) -> None:
        # A name that the header redirects is the symbol of an older ABI.
        self.require(f'equal(EXPANSION({name}), "{name}")', f"the symbol of {name}")
        self.require(f"std::is_same_v<decltype(::{name}), {result}({parameters})>", name)

    def save(self, constant: str) -> str:
        self.saved.append(f"constexpr long long our_{constant} = ours::{constant};")
        return f"our_{constant}"

    def require(self, condition: str, subject: str) -> None:
        self.assertions.append(f'static_assert({condition}, "{subject} differs");')

    def errors(self, include_dir: Path) -> list[str]:
        program = PROGRAM.format(
            declarations=self.declarations,
            saved="\n".join(self.saved),
            real_header=self.real_header,
            assertions="\n".join(self.assertions),
        )
        command = [os.environ.get("CXX", "c++"), "-std=c++17", "-fsyntax-only", "-w", "-xc++", "-"]
        command += ["-isystem", str(include_dir)]
        done = subprocess.run(command, input=program, capture_output=True, text=True, check=False)
        if done.returncode == 0:
            return []
        return re.findall(r"error: (.*)", done.stderr) or [done.stderr]


def strip_comments(header: str) -> str:
    """Also drop the directives that declare nothing. Any other is left for `add` to refuse."""
    return re.sub(r"//.*|/\*[\s\S]*?\*/|#pragma once|#include <std\w+\.h>", "", header)


def split_declarations(source: str) -> Iterator[str]:
    for declaration in re.findall(r"(?:[^;{]|\{[^}]*\})+", source):
        if words := declaration.split():
            yield " ".join(words)


def unnoticed_mutations(headers: list[str], include_dir: Path) -> Iterator[str]:
    for subject, pattern, replacement in MUTATIONS:
        for header in headers:
            mutant = Assertions(header)
            corrupted, changes = re.subn(pattern, replacement, mutant.declarations, count=1)
            if changes:
                comments = "\n".join(re.findall(r"//.*", header))
                if not Assertions(f"{comments}\n{corrupted}").errors(include_dir):
                    yield f"a change to {subject} goes unnoticed"
                break
        else:
            yield f"no header has {subject} to change"


def main() -> int:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    include_dir = Path(sys.argv[1])
    paths = sorted(ROOT.glob("internal/**/*_abi.h"))
    problems: list[str] = []
    for path in paths:
        name = path.relative_to(ROOT)
        try:
            check = Assertions(path.read_text())
        except ValueError as error:
            problems.append(f"{name}: {error}")
            continue
        errors = check.errors(include_dir)
        problems += [f"{name}: {error}" for error in errors]
        if not errors:
            print(f"{name}: {check.count} declarations agree with {check.real_header}")
    if not problems:
        problems += unnoticed_mutations([path.read_text() for path in paths], include_dir)
    for problem in problems:
        print(problem, file=sys.stderr)
    if not problems:
        print(f"all {len(MUTATIONS)} planted mistakes were caught")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
