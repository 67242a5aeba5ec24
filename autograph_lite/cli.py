"""The command line. It reads and writes source, and never runs it."""

from __future__ import annotations

import argparse
import difflib
import importlib.util
import inspect
import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from autograph_lite import __version__
from autograph_lite.conversion.emitting import HEADER
from autograph_lite.conversion.modules import ModuleConversion
from autograph_lite.conversion.pass_registry import BUILTIN_NAMES, passes
from autograph_lite.conversion.pipeline import steps_until
from autograph_lite.errors import AutoGraphError, Location, message
from autograph_lite.options import Options
from autograph_lite.syntax.printing import PRINTERS

_STDIN = "-"


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return the exit status."""
    arguments = _parser().parse_args(argv)
    try:
        status: int = arguments.run(arguments)
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (AutoGraphError, OSError) as error:
        _report(error)
        return 1
    except KeyboardInterrupt:
        return 130
    return status


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="autograph-lite", description="Rewrite Python source so that its control flow can be staged into graphs."
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    convert = commands.add_parser("convert", help="convert a file, standard input or a folder")
    convert.add_argument("path", metavar="PATH", help="a file, a folder, or - for standard input")
    convert.add_argument("-o", "--output", metavar="OUT", help="a file or folder (default: standard output)")
    convert.add_argument("--keep-names", action="store_true", help="add no tf__f or TfC names")
    convert.add_argument("--printer", choices=PRINTERS, default="ast", help="what prints the source (default: ast)")
    convert.add_argument("--diff", action="store_true", help="print the changes as a unified diff")
    convert.set_defaults(run=_convert)

    tree = commands.add_parser("tree", help="dump the syntax tree of a file")
    tree.add_argument("path", metavar="FILE", help="a file, or - for standard input")
    tree.set_defaults(run=_tree)

    for command in (convert, tree):
        command.add_argument("--after", metavar="NAME", help="stop after this pass")
        command.add_argument(
            "--pass", dest="passes", metavar="NAME", action="append", default=[], help="also run this registered pass"
        )

    commands.add_parser("passes", help="list the pipeline in order").set_defaults(run=_passes)
    return parser


def _passes(arguments: argparse.Namespace) -> int:
    width = max(map(len, passes))
    for name in passes:
        summary = (inspect.getdoc(passes.lookup(name)) or "").partition("\n")[0]
        _print(f"{name:{width}}  {'' if name in BUILTIN_NAMES else '(with --pass) '}{summary}\n")
    return 0


def _tree(arguments: argparse.Namespace) -> int:
    name, text = _read(arguments.path)
    _print(ModuleConversion(text, name, Options(passes=tuple(arguments.passes))).dump(arguments.after))
    return 0


def _convert(arguments: argparse.Namespace) -> int:
    steps_until(arguments.passes, arguments.after)  # A wrong name is one error, not one for each file.
    path, output = arguments.path, None if arguments.output is None else Path(arguments.output)
    if path != _STDIN and os.path.isdir(path):
        return _convert_folder(Path(path), output, arguments)
    if output and path != _STDIN and (output.is_dir() or arguments.output.endswith(os.sep)):
        output /= Path(path).name
    if output and output.is_file():
        source = os.fstat(sys.stdin.fileno()) if path == _STDIN else os.stat(path)
        if os.path.samestat(source, output.stat()):
            raise _would_overwrite(output)
    _convert_file(path, output, arguments)
    return 0


def _convert_folder(folder: Path, output: Path | None, arguments: argparse.Namespace) -> int:
    if output is None and not arguments.diff:
        raise AutoGraphError(f"{folder}: A folder cannot go to standard output. Give -o OUT or --diff.")
    if output and output.resolve().is_relative_to(folder.resolve()) and not _may_replace(output, folder):
        raise _would_overwrite(output)
    problems: list[AutoGraphError | OSError] = []
    files = list(_files_under(folder, output, problems))
    if not problems and not any(file.suffix == ".py" for file in files):
        raise AutoGraphError(f"{folder}: There is no .py file in this folder.")
    for problem in problems:
        _report(problem)
    inputs = {os.path.realpath(file) for file in files}
    for done, file in enumerate(files):
        _show_progress(f"{done + 1}/{len(files)} {file}")
        target = output and output / file.relative_to(folder)
        try:
            if target and os.path.realpath(target) in inputs:
                raise _would_overwrite(target)
            if file.suffix == ".py":
                _convert_file(str(file), target, arguments)
            elif target:  # A package needs its data files too.
                _write(target, file.read_bytes(), like=file)
        except BrokenPipeError:
            raise
        except (AutoGraphError, OSError) as error:
            _report(error)
            problems.append(error)
    _show_progress("")
    return int(bool(problems))


def _may_replace(output: Path, folder: Path) -> bool:
    """Whether a folder inside the input is new, or is the output of an earlier run."""
    if output.resolve() == folder.resolve():
        return False
    files = list(_files_under(output, None, []))
    are_emitted = {file.read_bytes().startswith(HEADER.encode()) for file in files if file.suffix == ".py"}
    return not files or are_emitted == {True}


def _files_under(folder: Path, output: Path | None, problems: list[AutoGraphError | OSError]) -> Iterator[Path]:
    excluded = output and output.resolve()
    for parent, folders, files in os.walk(folder, onerror=problems.append):
        folders[:] = sorted(
            name
            for name in folders
            if not name.startswith(".") and name != "__pycache__" and Path(parent, name).resolve() != excluded
        )
        paths = (Path(parent, name) for name in sorted(files) if not name.startswith("."))
        yield from (path for path in paths if path.is_file() or not path.exists())  # Reading a pipe would block.


def _convert_file(path: str, target: Path | None, arguments: argparse.Namespace) -> None:
    name, text = _read(path)
    conversion = ModuleConversion(text, name, Options(passes=tuple(arguments.passes)))
    converted = conversion.source(
        rename=not arguments.keep_names, printer=arguments.printer, stop_after=arguments.after
    )
    if target:
        _write(target, converted.encode())
    if arguments.diff:
        before, after = ([line + "\n" for line in part.removesuffix("\n").split("\n")] for part in (text, converted))
        _print("".join(difflib.unified_diff(before, after, name, f"{name} (converted)")))
    elif not target:
        _print(converted)


def _read(path: str) -> tuple[str, str]:
    """The name to use in errors, and the text."""
    name, data = ("<stdin>", sys.stdin.buffer.read()) if path == _STDIN else (path, Path(path).read_bytes())
    try:
        return name, importlib.util.decode_source(data)
    except (SyntaxError, UnicodeError, LookupError) as error:
        line = 1 + data.count(b"\n", 0, getattr(error, "start", 0))
        cause = f"Python cannot decode this file: {error}"
        raise AutoGraphError(message(Location(name, line), cause, "Save it as UTF-8.")) from None


def _write(target: Path, data: bytes, like: Path | None = None) -> None:
    """Write all of `data` or none of it."""
    if target.exists() and not target.is_file():  # A device or a pipe must not be replaced.
        target.write_bytes(data)
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    real = target.resolve()
    partial = real.with_name(f".autograph-lite-{os.getpid()}")
    try:
        partial.write_bytes(data)
        if like:
            shutil.copymode(like, partial)
        partial.replace(real)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(target)) from None
    finally:
        partial.unlink(missing_ok=True)


def _would_overwrite(target: Path) -> AutoGraphError:
    return AutoGraphError(f"{target}: The output would overwrite the input. Give another path to -o.")


def _print(text: str) -> None:
    _show_progress("")
    sys.stdout.buffer.write(text.encode(errors="surrogateescape"))  # Source is UTF-8, whatever the locale.
    sys.stdout.buffer.flush()


def _report(error: Exception) -> None:
    _show_progress("")
    line = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else str(error)
    print(line.replace("\n", " "), file=sys.stderr)


def _show_progress(line: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\x1b[K{line[: shutil.get_terminal_size().columns - 1]}", end="", file=sys.stderr, flush=True)
