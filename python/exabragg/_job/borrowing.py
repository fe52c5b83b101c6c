"""The keys with which [beam], [crystal] and [scan] take their model from a file."""

from typing import Any, TypeVar

from exabragg._base.checks import refuse_unused
from exabragg._experiment.borrowed import Borrower
from exabragg._job.base import InputFile, Table

ModelT = TypeVar("ModelT", bound=Borrower)


class BorrowingTable(Table):
    file: InputFile | None = None
    experiment: int | None = None
    image: int | None = None

    def make(self, kind: type[ModelT], arguments: dict[str, Any]) -> ModelT:
        """`arguments` holds the table's keys, these three among them."""
        if self.file is None:
            unused = {"experiment": self.experiment, "image": self.image}
            refuse_unused(kind._TABLE, "without file", **unused)
            return kind(**arguments)
        return kind.from_file(self.file, **{k: v for k, v in arguments.items() if k != "file"})
