"""The `boxwright` command. Each verb's module imports its work only when it runs, so help is instant."""

import atexit
import errno
import gc
import os
import sys

import typer

from boxwright.cli import check, compare, convert, demo, evaluate, export, models, predict, propose, train
from boxwright.cli.import_weights import import_weights
from boxwright.core.errors import FailureError, InputError
from boxwright.core.messages import printable

_INTERRUPTED = 130  # what Typer makes of Ctrl-C; our documented codes are 0, 1 and 2

app = typer.Typer(
    help="Train, score and run object detectors.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (
    train.train,
    predict.predict,
    evaluate.evaluate,
    compare.compare,
    export.export,
    check.check,
    convert.convert,
    propose.propose,
    models.models,
    demo.demo,
):
    app.command()(command)
app.command("import")(import_weights)


def main() -> None:
    # Searching the libraries' many objects for garbage, on import and at exit, is a quarter of a short run.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        try:
            app()
        finally:
            sys.stdout.flush()
    except OSError as error:
        if error.errno not in (errno.EPIPE, errno.ENOSPC, errno.EDQUOT):
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python tries again at exit
        sys.exit(1 if error.errno == errno.EPIPE else f"error: {error.strerror}")
    except (InputError, FailureError) as error:
        print(*map(printable, f"error: {error}".split("\n")), sep="\n", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except SystemExit as stop:
        sys.exit(1 if stop.code == _INTERRUPTED else stop.code)
