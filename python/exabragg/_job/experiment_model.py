"""The keys with which [beam], [crystal] and [scan] take their model from a file."""

from typing import Any, TypeVar

from exabragg._base.checks import refuse_unused
from exabragg._experiment.experiment_model import ExperimentModel
from exabragg._job.base import InputFile, Table

ModelT = TypeVar("ModelT", bound=ExperimentModel)


class ExperimentModelTable(Table):
    file: InputFile | None = None
    experiment: int | None = None
    image: int | None = None

    def make(self, kind: type[ModelT], arguments: dict[str, Any]) -> ModelT:
        """Makes the model from `arguments`: the table's keys, with these three among them."""
        if self.file is None:
            unused = {"experiment": self.experiment, "image": self.image}
            refuse_unused(kind._TABLE, "without file", **unused)
            return kind(**arguments)
        return kind.from_file(self.file, **{k: v for k, v in arguments.items() if k != "file"})
