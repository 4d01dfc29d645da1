"""The first step of every job."""

import logging
import sys
from types import TracebackType
from typing import Any

from cytosemi import ranks
from cytosemi.errors import InputError
from cytosemi.jobs import options
from cytosemi.jobs.configs import running_parser
from cytosemi.training.migration import restore_earlier_defaults


def begin() -> None:
    """Check the running config's options, and make the user's faults come out as short messages."""
    entry_point = getattr(sys.modules["__main__"].__spec__, "name", None)
    is_bundle_command = entry_point == "monai.bundle.__main__"
    if is_bundle_command:
        sys.excepthook = report_fault
    # ignite logs every exception before raising it, and timm the unused head of each pretrained encoder.
    logging.getLogger("ignite.engine.engine").setLevel(logging.CRITICAL)
    logging.getLogger("timm.models._builder").setLevel(logging.ERROR)

    parser = running_parser()
    options.refuse_unknown_options(parser)
    options.restore_text(parser, options.typed_options(sys.argv[1:]) if is_bundle_command else {})
    parser.parse(reset=True)
    options.refuse_wrong_values(parser)
    if ranks.count() > 1:
        _refuse_unshared_training(parser.get())
        ranks.join()
    restore_earlier_defaults(parser)


def _refuse_unshared_training(config: dict[str, Any]) -> None:
    if config["config_name"] == "train_enhancer.json":
        raise InputError("The enhancer trains in one process. Start it without torchrun.")
    if "train" in config and isinstance(config["train"]["trainer"]["network"], str):
        raise InputError("Under torchrun, training needs configs/multi_gpu_train.json as the last --config_file.")


def input_error_in(error: BaseException | None) -> InputError | None:
    """The user's fault under the layers that MONAI wraps around it, if that is what went wrong."""
    while error is not None and not isinstance(error, InputError):
        error = error.__cause__
    return error


def report_fault(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
    if fault := input_error_in(error):
        print(f"error: {fault}", file=sys.stderr)
    elif isinstance(error, KeyboardInterrupt):
        print("Stopped. Give the same command again to go on.", file=sys.stderr)
    else:
        sys.__excepthook__(kind, error, traceback)
