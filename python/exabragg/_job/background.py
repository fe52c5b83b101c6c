"""The [background] table."""

from exabragg._background import Background
from exabragg._job.base import InputFile, Table


class BackgroundTable(Table):
    file: InputFile
    molecules: float

    def build(self) -> Background:
        return Background.from_file(self.file, molecules=self.molecules)
